"""Networks: the timm backbone, as it is, and the heads."""
