"""tsk-edge evaluate"""

import click

from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import bad_rows_option, json_option, table_options, truth_option
from tsk_edge.cli.output import show_json, show_quality
from tsk_edge.cli.trial import try_on
from tsk_edge.tables.table import ReadOptions
from tsk_edge.wording import counted


@click.command(short_help="Measure a model on labelled data.")
@click.argument("model")
@click.argument("data")
@truth_option
@bad_rows_option
@table_options
@json_option
def evaluate(model: str, data: str, targets: tuple[str, ...], reading: ReadOptions, as_json: bool) -> None:
    """Measure MODEL, a checkpoint or (without torch) an ONNX file, on DATA, beside a trivial baseline."""
    opened = open_model(model)
    quality = try_on(opened, data, targets, reading).quality
    if as_json:
        show_json(quality)
    else:
        show_quality(
            f"Quality on {counted(quality['rows'], 'row' if opened.rule_base.framing is None else 'window')}:",
            quality,
            opened.rule_base.outputs,
        )
