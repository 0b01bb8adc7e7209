"""Training objectives. Each returns a loss, and a metric for the progress report."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_tracker.bundle.manifest import DEFAULT_INITIAL_TEMPLATE_WEIGHT
from edge_tracker.errors import DataError
from edge_tracker.models.base import Network, Prediction, Template
from edge_tracker.models.bftrans import BfTrans
from edge_tracker.models.emaf import EarlyFusion
from edge_tracker.models.lite import Lite
from edge_tracker.training import losses
from edge_tracker.training.batches import Batch, CropBatch
from edge_tracker.training.identity_batches import VIEW_COUNT
from edge_tracker.training.recipe import Stage

# The verifier is trained so that views of one object are above this cosine similarity.
IDENTITY_THRESHOLD = 0.5
IDENTITY_LOGIT_SCALE = 10.0


class Objective(nn.Module):
    """Maps a batch to a loss and the metric called `metric_name`."""

    metric_name: str


def search_batch(
    network: Network, encoded: Template, searches: CropBatch, searches_per_template: int
) -> Prediction:
    """Search with each initial template, blended with its dynamic template as in tracking."""
    template_count, template = len(searches.box) // searches_per_template, {}
    for name, tensor in encoded.items():
        initial = tensor[:template_count]
        dynamic = torch.cat([tensor[template_count:], initial[len(tensor) - template_count :]])
        blended = dynamic.lerp(
            initial, network.initial_template_weights.get(name, DEFAULT_INITIAL_TEMPLATE_WEIGHT)
        )
        template[name] = blended.repeat_interleave(searches_per_template, 0)
    return Prediction(*(part.float() for part in network.search(searches.crops, template)))


class TrackingObjective(Objective):
    metric_name = "IoU"

    def __init__(self, network: Network, stage: Stage) -> None:
        super().__init__()
        self.network = network
        self.stage = stage
        # A frozen backbone passes no gradient to EMAF, so EMAF is supervised directly with the
        # sampler's record of which modality it degraded.
        fusion = getattr(network, "fusion", None)
        self._supervised_modules: list[nn.Module] = []
        if isinstance(fusion, EarlyFusion):
            fusion.learns_from_task = stage.get_learning_rate("backbone.") > 0
            if fusion.emaf is not None and not fusion.learns_from_task:
                self._supervised_modules.append(fusion.emaf)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        templates, searches = batch
        modality_logits: list[Tensor] = []
        hooks = [
            emaf.register_forward_hook(
                lambda _module, _inputs, logits: modality_logits.append(logits)
            )
            for emaf in self._supervised_modules
        ]
        encoded = self.network.encode(templates.crops, templates.box[:, 2:])
        prediction = search_batch(self.network, encoded, searches, self.stage.searches_per_template)
        for hook in hooks:
            hook.remove()
        targets = losses.Targets(
            searches.box, searches.is_present, prediction.logits, self.network.stride
        )
        loss = losses.TRACKING_LOSSES[self.stage.objective](prediction, targets)
        if modality_logits:
            depth_weights = torch.cat([templates.depth_weight, searches.depth_weight])
            expected_weights = torch.stack([1 - depth_weights, depth_weights], 1)
            loss = loss + functional.cross_entropy(
                torch.cat(modality_logits).float(), expected_weights
            )
        with torch.no_grad():
            return loss, losses.compute_best_cell_iou(prediction, targets)


class DistillationObjective(Objective):
    """Trains another `lite`, or both of BFTrans's feature maps, to reproduce `lite`'s embedding."""

    metric_name = "cosine"

    def __init__(self, student: Network, teacher: Network) -> None:
        super().__init__()
        if not isinstance(student, (BfTrans, Lite)) or not isinstance(teacher, Lite):
            raise DataError("The distil objective needs a lite teacher, for lite or bftrans.")
        self.student = student
        self.teacher = teacher.requires_grad_(False).eval()

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        crops = [batch.templates.color, batch.searches.color]
        if crops[0].shape[1:] == crops[1].shape[1:]:
            crops = [torch.cat(crops)]
        similarities = []
        for color in crops:
            teacher_features = self.teacher.embed(color).float()
            if isinstance(self.student, Lite):
                feature_pairs = [(self.student.embed(color), teacher_features)]
            else:
                shallow, deep = self.student.embed(color, dense=True)
                feature_pairs = [
                    (shallow, teacher_features),
                    (deep, teacher_features[..., ::2, ::2]),
                ]
            similarities += [
                (actual * expected).sum(1).mean() for actual, expected in feature_pairs
            ]
        similarity = torch.stack(similarities).mean()
        return 10 * (1 - similarity), similarity.detach()


class IdentityObjective(Objective):
    """A contrastive loss over the batch, and a binary loss that fixes the similarity's scale."""

    metric_name = "accuracy"

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """`patches` is a batch of `IdentityBatches`."""
        identity_count, patch_count = patches.shape[:2]
        embeddings = self.network(patches.flatten(0, 1)).float()
        embeddings = functional.normalize(embeddings).unflatten(0, (identity_count, patch_count))
        # [identity, view, other identity, patch]
        similarities = torch.einsum("ivc,jpc->ivjp", embeddings[:, :VIEW_COUNT], embeddings)
        logits = (similarities.float() - IDENTITY_THRESHOLD) * IDENTITY_LOGIT_SCALE
        own_logits = logits.diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        is_other_view = ~torch.eye(VIEW_COUNT, dtype=torch.bool, device=patches.device)
        positives = own_logits[..., :VIEW_COUNT][:, is_other_view].unflatten(1, (VIEW_COUNT, -1))
        negatives = own_logits[..., VIEW_COUNT:]
        is_own = torch.eye(identity_count, dtype=torch.bool, device=patches.device)
        others = logits.masked_fill(is_own[:, None, :, None], -torch.inf).flatten(2)
        negative_sum = torch.cat([negatives, others], 2).logsumexp(2, keepdim=True)
        contrastive = functional.softplus(negative_sum - positives).mean()
        binary = functional.softplus(-positives).mean() + functional.softplus(negatives).mean()
        accuracy = ((positives > 0).float().mean() + (negatives < 0).float().mean()) / 2
        return 0.4 * contrastive + binary, accuracy
