"""`spinemark demo`."""

from pathlib import Path

from spinemark.cli import console, options, results


def demo(output: options.OutputFolder = Path("spinemark-demo"), method: options.Method = None) -> None:
    """Show the product on a synthetic CT, with no data or network."""
    options.check_folder(output)

    from spinemark.cases.phantom import ct_phantom
    from spinemark.job import Job, run_job
    from spinemark.locator import Locator

    locator = Locator(method)
    console.say("This scan is synthetic: a phantom drawn by a program, not a patient.")
    console.say("The shipped model runs on it as on any scan. It is no evidence of accuracy.")
    console.say()
    scan = ct_phantom(first="T6", spacing_mm=1.5).scan
    spine, written = run_job(Job(scan, output, "synthetic-phantom"), locator)
    results.show_spine("Synthetic phantom", spine)
    results.show_written(written)
    console.say()
    console.say("Next, on a scan of your own: spinemark locate SCAN -o results")
