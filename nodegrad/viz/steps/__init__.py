"""The two passes told step by step: as a page, as numbered frames, and as a deck."""
