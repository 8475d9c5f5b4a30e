"""Whole hearts in ms and mm: gradients of repolarisation, the conduction system and the eikonal model."""
