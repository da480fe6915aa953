"""All that writes or opens a pair: the layout of its folder, its card, the Hub and exports."""
