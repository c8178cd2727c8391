"""The calibration stage: look at everything once more, and fit the readout."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from retail_uda.calibration.readout import Witnessed, fit_readout
from retail_uda.labelling.groups import Group
from retail_uda.labelling.labeller import Labeller
from retail_uda.labelling.opinions import Sightings
from retail_uda.models.network import Network
from retail_uda.models.readout import Readout

_HEAD_SCALES = np.geomspace(0.25, 4, 25).tolist()


@dataclass(frozen=True)
class Calibrated:
    readout: Readout
    groups: list[Group]
    """Their crops are rows of the training data."""
    rung_up: float | None
    """The share of crops like the store's that should be `accepted`."""


def calibrate(network: Network, labeller: Labeller) -> Calibrated:
    viewer, data = labeller.viewer, labeller.data
    seen = viewer.student(network, plain=True)
    concluded = labeller.context.on_main(lambda: labeller.conclude(seen))
    student = Witnessed(seen, viewer.student_non_products(network), viewer.harder_crops(network))

    def fit() -> Calibrated:
        groups, teacher = concluded.groups, None
        if labeller.teacher and labeller.teachers_sightings:
            teacher = Witnessed(labeller.teachers_sightings, viewer.teacher_non_products(labeller.teacher))
        names = [data.crop_digest(viewer.crops[group.crops[0]]) for group in groups]
        readout, rung_up = fit_readout(student, teacher, groups, names, concluded.twins, concluded.student_weight)
        if labeller.settings.model.head != "cosine" and not teacher:
            readout = replace(readout, head_scale=_head_scale(network, seen, groups))
        else:
            readout = replace(readout, calibration=replace(readout.calibration, turns=True))
        return Calibrated(readout, [replace(group, crops=viewer.crops[group.crops]) for group in groups], rung_up)

    return labeller.context.on_main(fit)


@torch.no_grad()
def _head_scale(network: Network, seen: Sightings, groups: list[Group]) -> float:
    """The temperature at which the head best fits scenes, and crops that somebody vouches for."""
    vouched = [group for group in groups if group.witness and group.product >= 0]
    descriptors = np.vstack([seen.scenes, *(seen.crops[group.crops] for group in vouched)])
    products = [
        np.resize(seen.products, len(seen.scenes)),
        *(np.full(len(group.crops), group.product) for group in vouched),
    ]
    logits = network.logits_of(torch.from_numpy(descriptors).to(network.mean.device)).cpu()
    labels = torch.from_numpy(np.concatenate(products))
    return min(_HEAD_SCALES, key=lambda scale: float(functional.cross_entropy(logits * scale, labels)))
