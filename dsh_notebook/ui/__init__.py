"""What the notebook and the terminal share: commands, layout, result cells and translations."""
