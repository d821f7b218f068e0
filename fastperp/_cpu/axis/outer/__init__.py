"""Reductions along a non-contiguous axis, such as trend maps, with one series in each lane."""
