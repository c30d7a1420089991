"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Manifest = Annotated[
    Path,
    Argument(metavar="MANIFEST", help="A CSV of scans and labels, a VerSe folder or the CT paper's folder."),
]
Modality = Annotated[
    str | None, Option("--modality", metavar="ct|mr", help="Say what the scan is, in place of detecting it.")
]
RowModality = Annotated[
    str | None, Option("--modality", metavar="ct|mr", help="Use only the manifest's scans of this modality.")
]
Method = Annotated[
    str | None,
    Option("--method", metavar="NAME", help="net (the default), forest, forest-paper or hog."),
]
ModelPath = Annotated[
    Path | None, Option("--model", metavar="PATH", help="A model file, in place of the shipped one.")
]
Series = Annotated[
    str | None, Option("--series", metavar="UID", help="The DICOM series to take: see `spinemark series`.")
]
Scheme = Annotated[
    str | None,
    Option(
        "--scheme",
        metavar="NAME",
        help="How masks are numbered: verse, spineps, totalsegmentator, spider or totalspineseg.",
    ),
]
Split = Annotated[
    str | None,
    Option(
        "--split", metavar="NAME", help="The rows to use. By default valid, or all if there are no splits."
    ),
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="How many threads to use. By default, all cores."),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The same seed gives the same run.")]
Effort = Annotated[
    float, Option("--effort", metavar="SHARE", help="How much work to do; the shipped models took 1.")
]
