"""Fills by cell: from a channel's own readings, its subject, its neighbours and what all share."""
