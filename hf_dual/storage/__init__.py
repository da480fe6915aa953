"""All that writes or opens a dual model: the layout of its folder, its card, the Hub and exports."""
