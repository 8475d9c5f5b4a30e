"""Generation, forecasting, inpainting and reconstruction, each with a verdict."""
