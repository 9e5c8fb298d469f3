"""The `attnsent` command. Each subcommand imports what it needs, so that all start quickly."""

import gc
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.results import Method
from lightning_attnsent.storage import write_text

if TYPE_CHECKING:
    from lightning_attnsent.inference.predictor import Predictor

app = typer.Typer(
    help="Train, compare, explain and ship sentiment classifiers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Run = Annotated[Path, Argument(help="A run's folder, or a checkpoint.")]
Allow = Annotated[
    list[str] | None, Option(help="A class from outside the package that the checkpoint may build.")
]
Device = Annotated[str, Option(help="cpu, cuda or mps.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, Option(help="Also write a page to this file.")]
TextColumn = Annotated[str | None, Option(help="Name or number, if it is not obvious.")]


def _load(
    run: Path, allow: list[str] | None, device: str = "cpu", fast: bool = True
) -> "Predictor":
    gc.disable()  # collections during the import of torch find nothing and take a fifth of its time
    from lightning_attnsent.inference.predictor import Predictor

    gc.freeze()
    gc.enable()
    return Predictor.load(run, device, fast, allow or ())


@app.command()
def train() -> None:
    """Train a model, or sweep with -m. Takes Hydra overrides, such as model=gru_luong data=yelp."""
    from lightning_attnsent.integrations.app import main

    main()


@app.command()
def predict(
    run: Run,
    texts: Annotated[list[str] | None, Argument(help="Texts to classify.")] = None,
    input: Annotated[Path | None, Option(help="A file of texts, or - for standard input.")] = None,
    output: Annotated[
        Path | None, Option(help="The scored file. Default: CSV on standard output.")
    ] = None,
    text_column: TextColumn = None,
    unsure_below: Annotated[
        float | None, Option(min=0, max=1, help="Flag a lower confidence as unsure.")
    ] = None,
    as_json: Json = False,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Classify texts, or every row of a file."""
    if texts and (input or output):
        raise UserError("Give either texts, or a file with --input and --output, but not both.")
    if not texts:
        if input is None and sys.stdin.isatty():
            raise UserError(
                'Give a text, as in: attnsent predict RUN "great food", or --input FILE.'
            )
        if as_json:
            raise UserError("--json is for texts. For a file, use --output scored.jsonl.")
        from lightning_attnsent.inference.scoring import score_file

        predictor = _load(run, allow, device)
        counts = score_file(
            predictor.predict,
            predictor.labels,
            input or Path("-"),
            output,
            text_column,
            unsure_below,
        )
        print(", ".join(f"{what}: {rows:,}" for what, rows in counts.items()), file=sys.stderr)
        return
    # For a few texts, loading the kernels would take longer than they save.
    for prediction in _load(run, allow, device, fast=False).predict(texts):
        flag = "; ".join(prediction.flags(unsure_below))
        line = f"{prediction.label}\t{prediction.confidence:.4f}\t{flag}".rstrip()
        print(
            json.dumps(asdict(prediction) | {"flag": flag}, ensure_ascii=False) if as_json else line
        )


@app.command()
def explain(
    run: Run,
    texts: Annotated[list[str], Argument(help="Texts to explain.")],
    method: Method = Method.DELETION,
    html: Html = None,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Show which words pushed the prediction towards which class."""
    from lightning_attnsent.reporting.pages import explanation_page

    explanations = _load(run, allow, device, fast=method is Method.LEAVE_ONE_OUT).explain_all(
        texts, method
    )
    from lightning_attnsent.reporting.terminal import show_explanations

    show_explanations(explanations)
    if html:
        write_text(html, explanation_page(explanations))


@app.command()
def evaluate(
    run: Run,
    input: Annotated[Path, Option(help="A file of labelled texts, or - for standard input.")],
    text_column: TextColumn = None,
    label_column: TextColumn = None,
    label_map: Annotated[
        str | None, Option(help="As in training: '{1:negative,3:null,5:positive}'.")
    ] = None,
    as_json: Json = False,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Score a model on a labelled file."""
    predictor = _load(run, allow, device)
    from lightning_attnsent.inference.evaluating import evaluate_file
    from lightning_attnsent.reporting.terminal import say, score_line

    scores = evaluate_file(predictor, input, text_column, label_column, label_map)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        say(score_line(scores, int(scores["rows"])))


@app.command()
def compare(
    directory: Annotated[Path, Argument(help="A folder with runs below it.")],
    as_json: Json = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    html: Html = None,
) -> None:
    """Rank the runs below a folder, and say which differences are real."""
    from rich import get_console

    from lightning_attnsent.reporting import leaderboard
    from lightning_attnsent.runs import comparison

    found = comparison.compare(directory)
    if as_json:
        print(found.to_json())
    elif markdown:
        print(leaderboard.comparison_markdown(found))
    else:
        get_console().print(leaderboard.comparison_text(found))
    if html:
        write_text(html, leaderboard.comparison_html(found))


@app.command()
def export(
    run: Run,
    output: Annotated[Path, Option(help="The folder to write to.")],
    allow: Allow = None,
) -> None:
    """Write the model as ONNX, with its tokenizer and labels."""
    from lightning_attnsent.inference.export import export

    print(*export(run, output, allow or ()), sep="\n")


@app.command()
def dashboard(
    entity: Annotated[str, Option(help="Your W&B user or team.")],
    project: Annotated[str, Option(help="The W&B project.")] = "lightning-attnsent",
) -> None:
    """Create a W&B workspace with curves, sweep plots and heatmaps."""
    from lightning_attnsent.integrations.wandb_dashboard import create_dashboard

    print(create_dashboard(entity, project))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def sync(directory: Path, context: typer.Context) -> None:
    """Upload the offline W&B runs below a folder, even a moved one. Takes `wandb sync` options."""
    from lightning_attnsent.integrations.wandb_sync import upload

    raise typer.Exit(upload(directory, *context.args))


def main() -> None:
    try:
        if sys.argv[1:2] == ["train"]:  # Hydra reads the rest of the command line itself
            del sys.argv[1]
            train()
        else:
            app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
