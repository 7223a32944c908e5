"""Run the real program, and after each frame write its UI state as JSON to the path in the first argument."""

import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3]))

from qscope.cli import main
from qscope.game.ui.main_window import App

report_path = Path(sys.argv.pop(1))
original_run_frame = App.run_frame


def run_frame_and_report(app, seconds):
    has_drawn = original_run_frame(app, seconds)
    workspace = app.workspace
    session = app.session
    scene = workspace.viewport.scenes[0]
    snapshot = session.training.snapshot
    view = workspace.viewport.view
    ui_state = {
        "mode": session.modes.name,
        "state": scene.observation.tolist(),
        "message": session.messages.current.text if session.messages.current else "",
        "values": None if scene.values is None else scene.values.tolist(),
        "banner": scene.banner and scene.banner.title,
        "is_idle": session.training.worker.is_synced
        and not session.jobs.active_jobs
        and not workspace.viewport.is_stale,
        "steps": snapshot and snapshot.steps,
        "is_running": session.training.status.is_running,
        "parameter_hash": snapshot and hash(b"".join(array.tobytes() for array in snapshot.policy.parameters.values())),
        "controls": {
            name: list(control.rect.center)
            for (_, name), control in workspace.stack.top_layer.get_all_controls().items()
        },
        "board": [*view.board_rect.topleft, view.cell_size] if hasattr(view, "board_rect") else None,
    }
    report_path.with_suffix(".tmp").write_text(json.dumps(ui_state))
    os.replace(report_path.with_suffix(".tmp"), report_path)
    return has_drawn


App.run_frame = run_frame_and_report
sys.exit(main())
