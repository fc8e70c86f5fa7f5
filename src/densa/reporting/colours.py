"""The report's colours. Orange pushes towards an answer and blue against it, a pair that colour-blind eyes can tell."""

INK, GREY, PALE = "#1d2430", "#6b7482", "#d5d9e0"
BLUE, ORANGE = "#2763a6", "#d4690f"
PALETTE = (BLUE, ORANGE, "#22896b", "#b5407a", "#7a5cc0", "#4aa8d8", "#b89b12", "#8a5a3c", "#c73e35", "#4b5563")
