"""The `attnsent` command. Each subcommand imports what it needs, so that all start quickly."""

import json
import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.inference.results import Method
from lightning_attnsent.startup import quick_imports, write_utf8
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
LabelMap = Annotated[str | None, Option(help="As in training: '{1:negative,3:null,5:positive}'.")]
Encoding = Annotated[str | None, Option(help="The input's encoding, such as cp1250.")]
Input = Annotated[Path | None, Option(help="A file of texts, or - for standard input.")]
LabelledInput = Annotated[Path, Option(help="A file of labelled texts, or - for standard input.")]
Output = Annotated[Path | None, Option(help="The file to write. Default: CSV on standard output.")]

_SERVED_MODEL = "ATTNSENT_SERVED_MODEL"  # the variable that tells the workers what to load


def _load(
    run: Path, allow: list[str] | None, device: str = "cpu", fast: bool = True
) -> "Predictor":
    with quick_imports():
        from lightning_attnsent.inference.predictor import Predictor
        from lightning_attnsent.nn.kernels import tune_process

    tune_process()
    return Predictor.load(run, device, fast, allow or ())


def _reads_file(texts: list[str] | None, input: Path | None, output: Path | None) -> bool:
    if texts and (input or output):
        raise UserError("Give either texts, or a file with --input and --output, but not both.")
    if not texts and input is None and sys.stdin.isatty():
        raise UserError('Give a text after the run, such as "great food", or --input FILE.')
    return not texts


def _keep_input(input: Path | None, html: Path | None) -> None:
    if input and html and html.resolve() == input.resolve():
        raise UserError(f"{html} is the input. Give --html another name.")


def _score_file(
    predictor: "Predictor", input: Path | None, output: Path | None, **options: Any
) -> None:
    from lightning_attnsent.inference.scoring import score_file

    counts = score_file(predictor.predict, predictor.labels, input or Path("-"), output, **options)
    print(", ".join(f"{what}: {rows:,}" for what, rows in counts.items()), file=sys.stderr)


@app.command()
def train() -> None:
    """Train a model, or sweep with -m. Takes Hydra overrides, such as model=gru_luong data=yelp."""
    from lightning_attnsent.integrations.app import main

    main()


@app.command()
def predict(
    run: Run,
    texts: Annotated[list[str] | None, Argument(help="Texts to classify.")] = None,
    input: Input = None,
    output: Output = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    unsure_below: Annotated[
        float | None, Option(min=0, max=1, help="Flag a lower confidence as unsure.")
    ] = None,
    as_json: Json = False,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Classify texts, or every row of a file."""
    if _reads_file(texts, input, output):
        if as_json:
            raise UserError("--json is for texts. For a file, use --output scored.jsonl.")
        options = {"text_column": text_column, "encoding": encoding, "unsure_below": unsure_below}
        return _score_file(_load(run, allow, device), input, output, **options)
    # For a few texts, loading the kernels would take longer than they save.
    for prediction in _load(run, allow, device, fast=False).predict(texts or []):
        flag = "; ".join(prediction.flags(unsure_below))
        line = f"{prediction.label}\t{prediction.confidence:.4f}\t{flag}".rstrip()
        print(
            json.dumps(asdict(prediction) | {"flag": flag}, ensure_ascii=False) if as_json else line
        )


@app.command()
def explain(
    run: Run,
    texts: Annotated[list[str] | None, Argument(help="Texts to explain.")] = None,
    input: Input = None,
    output: Output = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    method: Method = Method.DELETION,
    html: Html = None,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Show which words pushed a prediction towards which class, or add them to a file's rows."""
    if _reads_file(texts, input, output):
        if html or method is Method.ATTENTION:
            raise UserError("--html and --method attention are for texts, not for a file.")
        predictor = _load(run, allow, device)
        options = {"text_column": text_column, "encoding": encoding}
        explain = partial(predictor.explain_all, method=method)
        return _score_file(predictor, input, output, explain=explain, **options)
    many_passes = method is Method.LEAVE_ONE_OUT or sum(map(len, texts or [])) > 3000
    predictor = _load(run, allow, device, fast=many_passes)  # loading the kernels takes 0.7 s
    explanations = predictor.explain_all(texts or [], method)
    from lightning_attnsent.reporting.pages import explanation_page
    from lightning_attnsent.reporting.terminal import show_explanations

    show_explanations(explanations)
    if html:
        write_text(html, explanation_page(explanations))


@app.command()
def evaluate(
    run: Run,
    input: LabelledInput,
    text_column: TextColumn = None,
    label_column: TextColumn = None,
    label_map: LabelMap = None,
    encoding: Encoding = None,
    as_json: Json = False,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Score a model on a labelled file."""
    predictor = _load(run, allow, device)
    from lightning_attnsent.inference.evaluating import evaluate_file
    from lightning_attnsent.reporting.terminal import say, score_line, show_classes

    scores = evaluate_file(predictor, input, text_column, label_column, label_map, encoding)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        say(score_line(scores, int(scores["rows"])), "")
        show_classes(scores)


@app.command()
def audit(
    input: LabelledInput,
    overrides: Annotated[
        list[str] | None, Argument(help="Training settings, such as embedding=learned.")
    ] = None,
    output: Output = None,
    text_column: TextColumn = None,
    label_column: TextColumn = None,
    label_map: LabelMap = None,
    encoding: Encoding = None,
) -> None:
    """Write the rows of a labelled file, likeliest wrong label first."""
    with quick_imports():
        from lightning_attnsent.inference.evaluating import parse_label_map
        from lightning_attnsent.integrations.composing import compose_settings
        from lightning_attnsent.nn.kernels import tune_process
        from lightning_attnsent.training.audit import audit_file

    tune_process()
    settings = compose_settings(["experiment=audit", *(overrides or [])])
    mapping = parse_label_map(label_map)
    audit_file(settings, input, output, text_column, label_column, mapping, encoding)


@app.command()
def summarize(
    run: Run,
    input: Annotated[Path, Option(help="A file of texts, or - for standard input.")],
    by: Annotated[str | None, Option(help="A column, such as the shop or the date.")] = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    as_json: Json = False,
    html: Html = None,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Estimate each class's share of a file without labels, and find the phrases behind it."""
    _keep_input(input, html)
    predictor = _load(run, allow, device)
    from lightning_attnsent.inference.summarizing import summarize_file
    from lightning_attnsent.reporting.summary import show_summary, summary_page

    summary = summarize_file(predictor, input, by, text_column, encoding)
    if as_json:
        print(json.dumps(asdict(summary), indent=2, ensure_ascii=False))
    else:
        show_summary(summary)
    if html:
        write_text(html, summary_page(summary, predictor.explain))


@app.command()
def compare(
    directory: Annotated[Path, Argument(help="A folder with runs below it.")],
    metric: Annotated[
        str | None,
        Option(
            help="accuracy, macro_f1, auroc, loss or mean_absolute_error. "
            "Default: a search's objective, or else accuracy."
        ),
    ] = None,
    input: Annotated[
        Path | None, Option(help="Score the runs on this labelled file, not on their test rows.")
    ] = None,
    text_column: TextColumn = None,
    label_column: TextColumn = None,
    label_map: LabelMap = None,
    encoding: Encoding = None,
    as_json: Json = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    latex: Annotated[bool, Option("--latex", help="Print a booktabs table.")] = False,
    html: Html = None,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Rank the runs below a folder, say which differences are real, and refresh its pages."""
    _keep_input(input, html)
    from rich import get_console

    from lightning_attnsent.data.labelled import read_labelled
    from lightning_attnsent.reporting import leaderboard
    from lightning_attnsent.runs import comparison, other_file

    other = None
    if input:
        from lightning_attnsent.inference.evaluating import parse_label_map

        rows = read_labelled(input, text_column, label_column, parse_label_map(label_map), encoding)
        other = other_file.OtherFile(input, rows, device, allow or ())
    found = comparison.compare(directory, metric, other)
    if as_json:
        print(found.to_json())
    elif markdown:
        print(leaderboard.comparison_markdown(found))
    elif latex:
        print(leaderboard.comparison_latex(found), end="")
    else:
        get_console().print(leaderboard.comparison_text(found))
    sys.stdout.flush()  # the page's heatmaps may take seconds
    stream = sys.stderr if as_json or markdown or latex else sys.stdout
    print(leaderboard.refresh_pages(found, allow or ()), file=stream)
    if html:
        leaderboard.write_html(found, html, allow or ())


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
def serve(
    run: Run,
    host: Annotated[str, Option(help="Any other address needs ATTNSENT_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[int, Option(min=1, help="Processes, each of which uses one core.")] = 1,
    no_token: Annotated[bool, Option("--no-token", help="Serve any address openly.")] = False,
    device: Device = "cpu",
    allow: Allow = None,
) -> None:
    """Answer POST /predict and /explain over HTTP, with a page at / to try the model."""
    with quick_imports():
        server = import_extra("lightning_attnsent.inference.server", "serve")
    server.check_address(host, no_token)
    os.environ[_SERVED_MODEL] = json.dumps([str(run), allow, device])
    server.run(server_app(), f"{__name__}:server_app", host, port, workers)


def server_app() -> Any:
    """What each worker of `serve` runs."""
    predictor = _load(*json.loads(os.environ[_SERVED_MODEL]))
    from lightning_attnsent.inference.server import create_app
    from lightning_attnsent.reporting.pages import render

    with quick_imports():  # garbage collections then skip the kernels, and delay no request
        return create_app(predictor, lambda found: render("try.html", explanation=found))


@app.command()
def dashboard(
    entity: Annotated[str, Option(help="Your W&B user or team.")],
    project: Annotated[str, Option(envvar="WANDB_PROJECT")] = "lightning-attnsent",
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
    write_utf8()
    try:
        if sys.argv[1:2] == ["train"]:  # Hydra reads the rest of the command line itself
            del sys.argv[1]
            train()
        else:
            app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
