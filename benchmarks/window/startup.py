"""Start-up benchmarks: time to the first frame, idle CPU usage and key latency."""

import time

import pygame

from qscope import cli
from qscope.game.ui import main_window as window

from .app_driver import AppDriver


def _press_key(name: str, text: str) -> None:
    codes = {"key": pygame.key.key_code(name), "scancode": getattr(pygame, f"KSCAN_{name.upper()}")}
    pygame.event.post(pygame.Event(pygame.KEYDOWN, **codes, mod=0, unicode=text))


def _measure_idle_cpu(driver: AppDriver) -> float:
    """Return the fraction of one core that the idle app uses."""
    driver.wait_until(driver.is_idle)
    start_cpu_time = time.process_time()
    driver.run_frames(3)
    return (time.process_time() - start_cpu_time) / 3


def measure_startup(launch_time: str) -> dict[str, float]:
    """Return the start-up metrics of a process that started at the Unix time `launch_time`."""
    metrics = {}

    def run_and_measure(app: window.App) -> int:
        metrics["first frame"] = time.time() - float(launch_time)
        with AppDriver(app) as driver:
            metrics["home"] = _measure_idle_cpu(driver)
            press_time = time.perf_counter()
            _press_key("return", "\r")
            driver.wait_until(
                lambda: app.workspace.levels.current and app.workspace.viewport.scenes[0].values is not None
            )
            metrics["values"] = time.perf_counter() - press_time
            metrics["idle"] = _measure_idle_cpu(driver)
            app.session.modes.enter_mode("learn")
            driver.run_frames(0.2)
            _press_key("n", "n")
            metrics["step"] = len(driver.wait_until(lambda: driver.session.training.snapshot.steps))
        return 0

    window.App.run = run_and_measure  # type: ignore[method-assign, assignment]
    cli.main([])
    return metrics
