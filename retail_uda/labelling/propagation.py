"""Labels for store crops, from predictions smoothed over the crops' nearest neighbours."""

import torch
from torch import Tensor
from torch.nn import functional

FIRST_SHARE = 0.4
_NEIGHBOURS = 8
_ROWS_AT_ONCE = 512


def neighbour_graph(features: Tensor) -> Tensor:
    """A sparse matrix that averages each crop with its neighbours. No dense crops-by-crops matrix is made."""
    count = len(features)
    directions = functional.normalize((features - features.mean(0)) / (features.std(0, correction=0) + 1e-6))
    nearest = [(rows @ directions.T).topk(min(_NEIGHBOURS + 1, count)) for rows in directions.split(_ROWS_AT_ONCE)]
    weights = torch.cat([part.values for part in nearest]).clamp_min(1e-3).pow(3).flatten().repeat(2)
    others = torch.cat([part.indices for part in nearest])
    own = torch.arange(count)[:, None].expand_as(others)
    edges = torch.stack([torch.cat([own, others]).flatten(), torch.cat([others, own]).flatten()])
    weights /= torch.zeros(count).index_add(0, edges[0], weights)[edges[0]]
    return torch.sparse_coo_tensor(edges, weights, (count, count), check_invariants=True).coalesce()


def choose_labels(
    probabilities: Tensor, graph: Tensor, sure_labels: Tensor, share: float, threshold: float = 0
) -> Tensor:
    """Label the most confident `share` of the crops given to each product, and the others -1.

    Past a product's first two, a crop also needs `threshold`: a doubtful label, once trained on, is never undone.
    Nothing pushes the products toward equal counts: real stores are skewed, and some products never sell.
    """
    classes, is_sure = probabilities.shape[1], sure_labels >= 0
    certain = functional.one_hot(sure_labels[is_sure], classes).float()
    start = smoothed = probabilities.index_put((is_sure,), certain)
    for _ in range(10):
        smoothed = torch.lerp(start, graph @ smoothed, 0.7).index_put_((is_sure,), certain)
    confidences, labels = smoothed.max(1)
    order = confidences.argsort(descending=True, stable=True)
    order = order[labels[order].argsort(stable=True)]
    counts = labels.bincount(minlength=classes)
    places = torch.empty_like(order).index_put((order,), torch.arange(len(order))) - (counts.cumsum(0) - counts)[labels]
    chosen = (places < share * counts[labels]) & ((confidences >= threshold) | (places < 2))
    return labels.where(is_sure | chosen, -1)


def growing_shares(rounds: int, last: float) -> list[float]:
    return torch.linspace(last, min(FIRST_SHARE, last), rounds).flip(0).tolist()


def self_train(source: Tensor, labels: Tensor, crops: Tensor, sure_labels: Tensor, rounds: int) -> Tensor:
    """The crops' labels after rounds of self-training a ridge head on frozen features."""
    classes, graph = int(labels.max()) + 1, neighbour_graph(crops)
    # Much of the gap between the domains is one shift that all their features share.
    source, crops = (functional.normalize(features - features.mean(0)) for features in (source, crops))

    def predict(crop_labels: Tensor) -> Tensor:
        features, targets = (
            torch.cat([source, crops[crop_labels >= 0]]),
            torch.cat([labels, crop_labels[crop_labels >= 0]]),
        )
        weighted = features / targets.bincount()[targets, None]
        scatter = features.T @ weighted
        ridge = scatter.trace() / len(scatter) * torch.eye(len(scatter))
        means = features.new_zeros(classes, features.shape[1]).index_add(0, targets, weighted)
        scores = crops @ torch.linalg.solve(scatter + ridge + 1e-6 * torch.eye(len(scatter)), means.T)
        return (6 * scores / scores.amax(1).mean().clamp_min(1e-6)).softmax(1)

    first, crop_labels = predict(sure_labels), sure_labels
    for share in growing_shares(rounds, 0.9):
        # The first head has seen no guesses, and keeps the later ones from drifting.
        crop_labels = choose_labels((first + predict(crop_labels)) / 2, graph, sure_labels, share)
    return crop_labels
