"""`spinemark demo`."""

from pathlib import Path

from spinemark.cli import console, options, results


def demo(output: options.OutputFolder = Path("spinemark-demo"), method: options.Method = None) -> None:
    """Show the product on two synthetic CTs, with no data or network."""
    options.check_folder(output)

    from spinemark.cases.deformities import with_compression_fracture
    from spinemark.cases.phantom import ct_phantom
    from spinemark.cases.variants import with_level_repeated
    from spinemark.pipeline.job import Job, run_job
    from spinemark.pipeline.locator import Locator
    from spinemark.pipeline.update import Destination
    from spinemark.writing.options import OutputOptions

    locator = Locator(method)
    console.say("These scans are synthetic: phantoms drawn by a program, not patients.")
    console.say("The shipped model runs on them as on any scan. They are no evidence of accuracy.")
    plain = ct_phantom(first="T6", spacing_mm=1.5)
    variant = with_level_repeated(
        with_compression_fracture(plain, plain.labels.levels.index("L1"), 0.6), "L3"
    )
    for title, stem, case in (
        ("Synthetic phantom", "synthetic-phantom", plain),
        ("With a compression fracture of L1 and six lumbar vertebrae", "synthetic-variant", variant),
    ):
        done = run_job(Job(case.scan, Destination(output, stem), OutputOptions(("json", "png"))), locator)
        console.say()
        results.show_spine(title, done.spine)
        results.show_written(done.written)
    console.say()
    console.say("Next, on a scan of your own: spinemark locate SCAN -o results")
