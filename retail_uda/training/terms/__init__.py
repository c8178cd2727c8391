"""The parts of the loss beside the source's cross-entropy, each under the name of its group of settings."""

from retail_uda.training.terms.base import Term
from retail_uda.training.terms.domain import DomainTerm
from retail_uda.training.terms.mcc import MccTerm
from retail_uda.training.terms.mixup import MixupTerm
from retail_uda.training.terms.nvc import NvcTerm
from retail_uda.training.terms.refinement import RefinementTerm
from retail_uda.training.terms.self_training import SelfTrainingTerm
from retail_uda.training.terms.vat import VatTerm

TERMS: dict[str, type[Term]] = {
    "self_training": SelfTrainingTerm,
    "domain": DomainTerm,
    "mcc": MccTerm,
    "nvc": NvcTerm,
    "refinement": RefinementTerm,
    "mixup": MixupTerm,
    "vat": VatTerm,
}
