"""Every setting of a training run. Each is a command-line flag, and a term with weight 0 is off."""

import os
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from tyro.conf import OmitArgPrefixes, arg

from retail_uda.config.columns import Columns
from retail_uda.errors import UserError
from retail_uda.photos.synthesis import Level

BenchmarkName = Literal["retail71", "office31", "officehome", "visda", "domainnet"]
Precision = Literal["fp32", "bf16", "fp16"]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
AtLeastOne = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class Model:
    """The network."""

    head: Literal["cosine", "sdat", "ssrt"] = "cosine"
    """Ours, or a paper's."""
    side: Annotated[int, Field(ge=16, le=256)] = 160
    """The input's width and height in pixels."""
    bottleneck: AtLeastOne = 256
    """The feature's width in the papers' heads."""
    frozen: Share = 0.0
    """The share of the backbone's layers, from the input on, that do not learn."""
    normalisation: Literal["backbone", "imagenet"] = "backbone"
    """Whose mean and deviation the pixels get. The papers take ImageNet's."""


@dataclass(frozen=True)
class Views:
    """How a photo becomes a training input."""

    kind: Literal["scenes", "random-crop", "centre-crop"] = "scenes"
    """`scenes` restages catalogue photos as store crops. The others are the papers'."""
    resample: Literal["bicubic", "bilinear"] = "bicubic"
    """The filter that squashes a photo."""
    levels: Annotated[tuple[Level, ...], Field(min_length=1)] = ("O",)
    """Each source view takes one of these levels of hand, blur and noise."""


@dataclass(frozen=True)
class Optimizer:
    """The update."""

    kind: Literal["adamw", "sgd"] = "adamw"
    lr: Positive = 3e-3
    """The head's highest learning rate."""
    backbone_share: Amount = 0.1
    """The backbone's learning rate, as a share of the head's."""
    layer_decay: Share = 0.8
    """Each block learns this much more slowly than the next."""
    weight_decay: Amount = 0.05
    label_smoothing: Share = 0.1


@dataclass(frozen=True)
class WarmStart:
    """Fit the head on frozen features before the first step."""

    enabled: bool = False
    match_artwork: bool = True
    """Look for the catalogue photos' artwork in the store crops, as a witness of their labels."""


@dataclass(frozen=True)
class SelfTraining:
    """Cross-entropy on the store crops that are labelled with confidence."""

    weight: Amount = 0.0
    start: Share = 0.25
    """The share of the run in which the student learns from the catalogue, staff and artwork alone."""
    rounds: AtLeastOne = 3
    """How often the crops are labelled anew. A CPU labels a very large store only once."""
    threshold: Share = 0.6
    """The confidence that a crop needs."""
    most_crops: AtLeastOne | None = None
    """A larger store is sampled, also for the warm start. By default 4,000, or 10 for each product if that is more."""

    def crops_for(self, products: int) -> int:
        return self.most_crops or max(4000, 10 * products)


@dataclass(frozen=True)
class Sam:
    """Sharpness-aware minimisation."""

    rho: Amount = 0.0
    """How far to ascend. 0 takes plain steps."""


@dataclass(frozen=True)
class Domain:
    """The adversarial domain loss."""

    weight: Amount = 0.0
    kind: Literal["dann", "cdan", "cdan-e"] = "cdan"
    ceiling: Amount = 1.0
    """The limit of the gradient reversal."""
    rise: AtLeastOne = 1000
    """The reversal reaches 46% of its limit after this many steps, and 99% after five times as many."""


@dataclass(frozen=True)
class Mcc:
    """Minimum class confusion."""

    weight: Amount = 0.0
    temperature: Positive = 2.0


@dataclass(frozen=True)
class Nvc:
    """Negative view contrast."""

    weight: Amount = 0.0
    """The paper's alpha."""
    temperature: Positive = 0.5
    """The paper's tau."""
    negative: Literal["shuffle", "rotate", "infill"] = "shuffle"
    tile: AtLeastOne = 32
    """The side of the tiles that are shuffled or turned."""
    infill_area: Annotated[float, Field(gt=0, le=0.44)] = 0.25
    """The share of the photo that `infill` overwrites."""


@dataclass(frozen=True)
class Refinement:
    """SSRT's self-refinement, with safe training."""

    weight: Amount = 0.0
    """The paper's beta."""
    strength: Amount = 0.3
    """The paper's alpha."""
    layers: Annotated[tuple[Count, ...], Field(min_length=1)] = (0, 4, 8)
    """Each step perturbs the tokens before one of these blocks."""
    raw_input: bool = False
    """Perturb the pixels instead."""
    teacher: Literal["either", "clean", "perturbed"] = "either"
    """Which prediction teaches the other."""
    threshold: Share = 0.4
    """The confidence filter. 0 turns it off."""
    block_gradients: tuple[Literal["tokens", "clean-teacher", "perturbed-teacher"], ...] = ()
    """Where gradients are stopped. The paper stops none."""
    safe: bool = True
    """Go back to a snapshot when the predictions collapse."""
    interval: AtLeastOne = 1000
    """Safe training's T."""
    depth: Count = 4
    """Safe training's L."""


@dataclass(frozen=True)
class Mixup:
    """Mixup between store crops."""

    weight: Amount = 0.0
    alpha: Positive = 0.5
    ramp: Share = 0.25
    """The share of the run over which the weight rises."""


@dataclass(frozen=True)
class Vat:
    """Virtual adversarial training."""

    weight: Amount = 0.0
    radius: Positive = 100.0
    """The perturbation's L2 norm, in normalised pixels."""


@dataclass(frozen=True)
class Machine:
    """How the run uses this machine. These may change when a run resumes."""

    cache: Path | None = None
    """Keep decoded photos here, to share them between runs. By default they stay in the run until it ends."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` follows `accelerate launch`. Else it is bf16 where the hardware has it, fp16 on an older GPU, or fp32."""
    compile: Literal["auto", "on", "off"] = "auto"
    """`auto` compiles the blocks on a GPU."""
    recompute: Literal["auto", "on", "off"] = "auto"
    """Activation checkpointing. `auto` uses it when a step would not fit in memory."""
    workers: Count | None = None
    """Loader processes. By default none without a GPU, and up to 12 with one."""
    checkpoint_seconds: Amount = 60.0
    """How often the run is saved."""
    log_every: AtLeastOne = 10
    """Steps between lines of metrics.jsonl."""


def _as_several(paths: Any) -> Any:
    return [paths] if isinstance(paths, str | os.PathLike) else paths or ()


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Settings:
    """Adapt a model from catalogue photos to a store's crops, and write RUN/model.onnx.

    The defaults shown are those of our own recipe. Add --method, and for a public data set --benchmark and --task, to
    see a paper's. --config FILE.toml reads any of these settings from a file.

    Example: retail-uda train --source catalogue --target crops --method sdat+nvc --steps 300 --out runs/paper
    """

    out: Annotated[Path | None, arg(metavar="RUN")] = None
    """The run's folder. The same command resumes an unfinished run."""
    source: Annotated[Path | None, arg(metavar="CATALOGUE")] = None
    """A folder of product photos, a web shop's CSV beside its photos, or a file of `path label` lines."""
    target: Annotated[tuple[Path, ...], BeforeValidator(_as_several), arg(metavar="CROPS...")] = ()
    """Folders of unlabelled store crops, and recordings of the checkout camera."""
    labelled: Path | None = None
    """Store photos in one folder per product, to train on."""
    test: Path | None = None
    """Labelled photos to score. They never affect the model."""
    from_run: Annotated[Path | None, arg(name="from", metavar="RUN")] = None
    """Start from this finished run's model. Products may be added and dropped."""
    shop: Path | None = None
    """The folder of enrolled products. By default it lies beside the run, one for each catalogue."""
    hands: Path | None = None
    """Hands with transparent backgrounds. By default they are drawn."""
    benchmark: BenchmarkName | None = None
    """A public data set, in place of --source, --target and --test."""
    root: Path | None = None
    """The benchmark's folder."""
    task: str | None = None
    """The benchmark's source and target, such as A:W."""
    method: str | None = None
    """A published method: source-only, dann, cdan, cdan-e, sdat, ssrt-baseline or ssrt, with any of +nvc, +mcc,
    +mixup, +vat and +rs. By default, our own recipe."""
    backbone: Annotated[str, arg(metavar="NAME|FILE")] = "tiny"
    """The student: mobilenet, tiny, small, base, a timm model's name, or a file of weights."""
    teacher: Annotated[str, arg(metavar="NAME|FILE|none")] = "none"
    """The frozen teacher: siglip, a timm model's name, a file of weights, or none."""
    steps: Count | None = None
    """The run's length. By default 300 and 3 for each product, or what fits in --minutes."""
    minutes: Positive | None = None
    """About how long the run should take. Too few cost accuracy."""
    batch_size: Annotated[int, Field(ge=2)] = 16
    """Photos per domain in a step, over all GPUs together."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    evaluations: AtLeastOne = 1
    """How many times to score the test photos."""
    columns: Columns = Columns()
    model: Model = Model()
    views: Views = Views()
    optimizer: Optimizer = Optimizer()
    warm_start: WarmStart = WarmStart()
    self_training: SelfTraining = SelfTraining()
    sam: Sam = Sam()
    domain: Domain = Domain()
    mcc: Mcc = Mcc()
    nvc: Nvc = Nvc()
    refinement: Refinement = Refinement()
    mixup: Mixup = Mixup()
    vat: Vat = Vat()
    machine: Annotated[Machine, OmitArgPrefixes] = Machine()

    @property
    def terms(self) -> list[str]:
        """The names of the terms that are on."""
        return [field.name for field in fields(self) if getattr(getattr(self, field.name), "weight", 0) > 0]

    @property
    def centre_crops(self) -> bool:
        """Whether a test view is the papers' centre of a larger square, and not the whole photo."""
        return self.views.kind != "scenes"

    @property
    def ships_its_levels(self) -> bool:
        """Whether the synthesized sources are read from the data set, and not made here."""
        return self.benchmark == "retail71" and self.method is not None

    def flat(self) -> dict[str, Any]:
        """As JSON values under dotted names, such as `nvc.weight`."""
        flat = {}
        for name, value in _ADAPTER.dump_python(self, mode="json", warnings=False).items():
            group = is_dataclass(getattr(self, name))
            flat.update({f"{name}.{key}": inner for key, inner in value.items()} if group else {name: value})
        return flat

    def changed(self, changes: dict[str, Any]) -> Settings:
        """A checked copy.

        >>> Settings().changed({"nvc.weight": 0.5}).terms
        ['nvc']
        """
        nested: dict[str, Any] = {}
        for name, value in (self.flat() | changes).items():
            group, _, key = name.rpartition(".")
            (nested.setdefault(group, {}) if group else nested)[key] = value
        try:
            return _ADAPTER.validate_python(nested)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(part for part in first["loc"] if isinstance(part, str))
            raise UserError(f"{flag(name)} cannot be {first['input']!r}: {first['msg'].lower()}.") from None


def flag(name: str) -> str:
    return "--" + name.removeprefix("machine.").replace("from_run", "from").replace("_", "-")


_ADAPTER = TypeAdapter(Settings)
