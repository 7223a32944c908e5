"""Frame times and memory usage of the window while a learner trains at the maximum step rate."""

import sys
import time
from statistics import median

import numpy as np

from qscope.training.run import Run

from .app_driver import AppDriver, get_peak_rss_mib, get_rss_mib

MEASUREMENT_SECONDS = 8.0
PAUSE_COUNT = 11


def _measure_pause_ms(driver: AppDriver) -> float:
    """Pause training, and return the milliseconds until the end of the first frame that shows the pause."""
    request_time = time.perf_counter()
    driver.session.modes.toggle_training()
    paused_time = driver.wait_until(lambda: not driver.session.training.status.is_running)[-1][0]
    driver.wait_until(driver.is_idle)
    return 1000 * (paused_time - request_time)


def measure_frames(world: str, learner: str, page: str = "") -> dict[str, float]:
    """Return the frame-time, pause-latency, memory and relative-speed metrics of `learner` on `world`.

    If `page` is "network", the network page is open.
    """
    with AppDriver.start_training(world, learner) as driver:
        session = driver.session
        session.selection.network.is_visible = page == "network"
        map_kinds = list(driver.workspace.viewport.get_map_options())
        frames = []
        start_step = session.training.snapshot.steps
        start_time = time.perf_counter()
        for kind in map_kinds:
            session.selection.select_map(kind)
            frames += driver.run_frames(MEASUREMENT_SECONDS / len(map_kinds))
        end_time = time.perf_counter()
        pause_ms = [_measure_pause_ms(driver)]
        end_step = session.training.snapshot.steps
        while len(pause_ms) < PAUSE_COUNT:
            session.modes.toggle_training()
            driver.run_frames(0.2)
            pause_ms.append(_measure_pause_ms(driver))
    frame_ms = 1000 * np.diff([timestamp for timestamp, was_drawn in frames if was_drawn])
    fps = len(frames) / (end_time - start_time)
    metrics = {"fps": fps, "p99": np.percentile(frame_ms, 99), "worst": frame_ms.max()}
    metrics |= {"pause": median(pause_ms), "slowest pause": max(pause_ms), "memory": get_peak_rss_mib()}
    # Repeat the same steps and evaluations without a window.
    run = Run.from_config(session.training.world, session.training.run_config)
    run.advance_to(start_step)
    headless_start = time.perf_counter()
    run.advance_to(end_step)
    return metrics | {"speed fraction": (time.perf_counter() - headless_start) / (end_time - start_time)}


def measure_memory(world: str, learner: str, minutes: str) -> dict[str, float]:
    """Measure RSS for `minutes`, as per-minute medians because autosaves make it fluctuate."""
    with AppDriver.start_training(world, learner) as driver:
        median_rss_mib = []
        for _ in range(int(minutes)):
            driver.workspace.viewport.cycle_map()
            samples = []
            for _ in range(60):
                driver.run_frames(1)
                samples.append(get_rss_mib())
            median_rss_mib.append(median(samples))
            print(world, learner, f"minute {len(median_rss_mib)}: {median_rss_mib[-1]:.0f} MiB", file=sys.stderr)
        steps = driver.session.training.snapshot.steps
    return {"early": median_rss_mib[:10][-1], "late": median_rss_mib[-1], "peak": get_peak_rss_mib(), "steps": steps}
