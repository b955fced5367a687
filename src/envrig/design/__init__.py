"""Who writes drafts: a model, or a search that uses none."""
