"""tsk-edge evaluate"""

import click

from tsk_edge.cli.models import open_model, try_on
from tsk_edge.cli.options import json_option, table_options
from tsk_edge.cli.output import show, show_entries, show_json
from tsk_edge.insight.quality import quality_entries
from tsk_edge.tables.table import ReadOptions


@click.command(short_help="Measure a model on labelled data.")
@click.argument("model")
@click.argument("data")
@click.option("--target", metavar="COL", help="The column with the truth. [y in an .npz]")
@table_options
@json_option
def evaluate(model: str, data: str, target: str | None, reading: ReadOptions, as_json: bool) -> None:
    """Measure MODEL, a checkpoint or (without torch) an ONNX file, on DATA, beside a trivial baseline."""
    quality = try_on(open_model(model), data, target, reading).quality
    if as_json:
        show_json(quality)
        return
    show(f"Quality on {quality['rows']:,} rows:")
    show_entries(quality_entries(quality))
    if "confusion" in quality:
        show("Right answers by class:")
        rows = enumerate(zip(quality["classes"], quality["confusion"], strict=True))
        show_entries((str(label), f"{counts[index]:,} of {sum(counts):,}") for index, (label, counts) in rows)
