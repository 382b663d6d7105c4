"""The name model of havana-plus alone: its fusion receives the class frequencies instead of a network's prediction."""

from havana.models.baselines.majority import Majority


class NamesOnly(Majority):
    table = "venue_rows"
    requires_names = has_name_head = True
