"""Translate English to German with the package's encoder and attention layers, unchanged.

A classifier asks one query of a text. A decoder asks a new one for every word that it writes.
The command and its results are in docs/translating.md.
"""

import argparse
import gzip
from pathlib import Path
from typing import NamedTuple

import sacrebleu
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from lightning_attnsent.nn import (
    Bahdanau,
    Encoded,
    GRUEncoder,
    LuongDot,
    TableEmbedding,
    real_tokens,
)

PAD, UNKNOWN, START, END = range(4)
EMBEDDING, HIDDEN, VOCABULARY, BATCH = 128, 192, 4000, 64
LEARNING_RATE, DROPOUT = 6e-3, 0.1


class Step(NamedTuple):
    state: Tensor  # (batch, hidden)
    output: Tensor  # (batch, embedding), which the next token is predicted from
    weights: Tensor  # (batch, time), over the source


class PlainDecoder(nn.Module):
    """s_t = GRU([y_t-1; c], s_t-1), where c is always the final state (Cho et al., 2014)."""

    def __init__(self, fed_size: int = HIDDEN) -> None:
        super().__init__()
        self.cell = nn.GRUCell(EMBEDDING + fed_size, HIDDEN)
        self.readout = nn.Sequential(nn.Linear(2 * HIDDEN, EMBEDDING), nn.Tanh())

    def forward(self, token: Tensor, last: Step, source: Encoded, mask: Tensor) -> Step:
        return self.advance(token, last, source.final, last.weights)

    def advance(self, token: Tensor, last: Step, context: Tensor, weights: Tensor) -> Step:
        state = self.cell(torch.cat([token, context], dim=1), last.state)
        return Step(state, self.readout(torch.cat([state, context], dim=1)), weights)


class BahdanauDecoder(PlainDecoder):
    """c_t = attend(s_t-1), then s_t = GRU([y_t-1; c_t], s_t-1) (Bahdanau, Cho and Bengio, 2015)."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = Bahdanau(HIDDEN, width=64)

    def forward(self, token: Tensor, last: Step, source: Encoded, mask: Tensor) -> Step:
        return self.advance(token, last, *self.attention(last.state, source.states, mask))


class LuongDecoder(PlainDecoder):
    """s_t = GRU([y_t-1; o_t-1], s_t-1), then c_t = attend(s_t) (Luong, Pham and Manning, 2015)."""

    def __init__(self) -> None:
        super().__init__(fed_size=EMBEDDING)
        self.attention = LuongDot(HIDDEN)

    def forward(self, token: Tensor, last: Step, source: Encoded, mask: Tensor) -> Step:
        state = self.cell(torch.cat([token, last.output], dim=1), last.state)
        context, weights = self.attention(state, source.states, mask)
        return Step(state, self.readout(torch.cat([state, context], dim=1)), weights)


DECODERS = {"bahdanau": BahdanauDecoder, "luong": LuongDecoder, "none": PlainDecoder}


class Translation(NamedTuple):
    text: str
    tokens: list[str]
    weights: Tensor  # (target time, source time)


class Translator(nn.Module):
    def __init__(self, english: Tokenizer, german: Tokenizer, decoder: PlainDecoder) -> None:
        super().__init__()
        self.english, self.german, self.decoder = english, german, decoder
        self.embedding = TableEmbedding(english.get_vocab_size(), EMBEDDING, scale=0.2)
        self.encoder = GRUEncoder(EMBEDDING, HIDDEN // 2, bidirectional=True)
        self.dropout = nn.Dropout(DROPOUT)
        # Its rows are also the German embeddings (Press and Wolf, 2017).
        self.logits = nn.Linear(EMBEDDING, german.get_vocab_size())
        nn.init.normal_(self.logits.weight, std=0.1)

    def encode(self, tokens: Tensor) -> tuple[Step, Encoded, Tensor]:
        """(batch, time) -> the decoder's start, the encoded source and its mask."""
        lengths = (tokens != PAD).sum(dim=1)
        source = self.encoder(self.embedding(tokens, lengths), lengths)
        mask = real_tokens(lengths, tokens.shape[1])
        start = Step(source.final, torch.zeros(len(tokens), EMBEDDING), torch.zeros(mask.shape))
        return start, source, mask

    def loss(self, english: Tensor, german: Tensor) -> Tensor:
        """Cross-entropy of each German token, given the true ones before it."""
        step, source, mask = self.encode(english)
        before = F.embedding(F.pad(german[:, :-1], (1, 0), value=START), self.logits.weight)
        outputs = []
        for token in self.dropout(before).unbind(dim=1):
            step = self.decoder(token, step, source, mask)
            outputs.append(step.output)
        real = german != PAD  # the output layer is the largest cost, so it skips the padding
        logits = self.logits(self.dropout(torch.stack(outputs, dim=1)[real]))
        return F.cross_entropy(logits, german[real])

    @torch.no_grad()
    def translate(self, texts: list[str]) -> list[Translation]:
        """Greedy search, for at most twice the length of the batch's longest source."""
        if len(texts) > BATCH:
            return [
                t for i in range(0, len(texts), BATCH) for t in self.translate(texts[i:][:BATCH])
            ]
        step, source, mask = self.encode(pad(tokenize(self.english, texts)))
        token, tokens, weights = torch.full([len(texts)], START), [], []
        for _ in range(2 * mask.shape[1]):
            step = self.decoder(self.logits.weight[token], step, source, mask)
            token = self.logits(step.output).argmax(dim=1).masked_fill(token == END, END)
            tokens.append(token)
            weights.append(step.weights)
            if (token == END).all():
                break
        translations = []
        for row, matrix, real in zip(
            torch.stack(tokens, 1), torch.stack(weights, 1), mask, strict=True
        ):
            ids = row[row != END].tolist()
            pieces = [str(self.german.id_to_token(i)) for i in ids]
            translations.append(
                Translation(self.german.decode(ids), pieces, matrix[: len(ids), real])
            )
        return translations


class Corpus(NamedTuple):
    english: list[str]
    german: list[str]


def read_lines(name: str) -> list[str]:
    """The lines of the file `name`, or else of `name`.gz."""
    path = Path(name)
    data = path.read_bytes() if path.exists() else gzip.decompress(Path(f"{name}.gz").read_bytes())
    return [line.decode().strip() for line in data.splitlines()]


def read_corpus(prefix: str) -> Corpus:
    try:
        english, german = read_lines(f"{prefix}.en"), read_lines(f"{prefix}.de")
    except (OSError, UnicodeDecodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {prefix}.en and .de: {error}") from error
    if not english or len(english) != len(german):
        raise argparse.ArgumentTypeError(f"{len(english)} English and {len(german)} German lines")
    return Corpus(english, german)


def learn_subwords(texts: list[str]) -> Tokenizer:
    """Byte-pair encoding that marks spaces with ▁, so decoding gives ordinary text."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()]
    )
    tokenizer.decoder = decoders.Metaspace()
    special = ["<pad>", "<unk>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def tokenize(tokenizer: Tokenizer, texts: list[str]) -> list[Tensor]:
    return [torch.tensor([*encoding.ids, END]) for encoding in tokenizer.encode_batch(texts)]


def pad(rows: list[Tensor]) -> Tensor:
    return pad_sequence(rows, batch_first=True, padding_value=PAD)


def fit(model: Translator, train: Corpus, valid: Corpus, epochs: int) -> None:
    english, german = tokenize(model.english, train.english), tokenize(model.german, train.german)
    lengths = torch.tensor([len(e) + 2 * len(g) for e, g in zip(english, german, strict=True)])
    steps = epochs * len(lengths.split(BATCH))
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(  # rises for 5% of the steps, falls for 70%
        optimizer, lambda i: min((i + 1) / (0.05 * steps), 1, (steps - i) / (0.7 * steps))
    )
    for epoch in range(1, epochs + 1):
        # Sorting by length keeps padding low, and the noise changes the batches every epoch.
        batches = (lengths + 3 * torch.rand(len(lengths))).argsort().split(BATCH)
        model.train()
        for index in torch.randperm(len(batches)):
            rows = batches[index].tolist()
            optimizer.zero_grad()
            model.loss(pad([english[i] for i in rows]), pad([german[i] for i in rows])).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        model.eval()
        texts = [translation.text for translation in model.translate(valid.english)]
        bleu = sacrebleu.corpus_bleu(texts, [valid.german]).score
        print(f"epoch {epoch}: validation BLEU {bleu:.1f}", flush=True)


def draw_alignment(model: Translator, sentence: str, path: Path) -> None:
    english = [*model.english.encode(sentence).tokens, "</s>"]
    [german] = model.translate([sentence])
    figure = Figure(figsize=(6, 5))
    axes = figure.subplots()
    image = axes.imshow(german.weights.numpy(), cmap="Blues", vmin=0, vmax=1)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(english)), [t.lstrip("▁") for t in english], rotation=90)
    axes.set_yticks(range(len(german.tokens)), [t.lstrip("▁") for t in german.tokens])
    figure.colorbar(image, label="attention weight", shrink=0.7)
    figure.savefig(path, dpi=110, bbox_inches="tight")


def main(arguments: list[str] | None = None) -> Translator:
    parser = argparse.ArgumentParser(description="Train an English to German translator.")
    for split in ("train", "valid", "test"):
        parser.add_argument(
            split, type=read_corpus, help="PREFIX of PREFIX.en and PREFIX.de, plain or .gz"
        )
    parser.add_argument("--decoder", choices=DECODERS, default="bahdanau")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--draw", default="An old woman watches a small dog that is chasing a red ball."
    )
    parser.add_argument("--out", type=Path, default=Path("outputs/translation"))
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    options.out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(options.seed)
    english, german = map(learn_subwords, options.train)
    model = Translator(english, german, DECODERS[options.decoder]())
    fit(model, options.train, options.valid, options.epochs)
    lines = "".join(f"{t.text}\n" for t in model.translate(options.test.english))
    (options.out / f"{options.decoder}.de").write_text(lines, encoding="utf-8")
    if options.decoder != "none":
        draw_alignment(model, options.draw, options.out / f"{options.decoder}.png")
    return model


if __name__ == "__main__":
    main()
