"""The working model: swap its blocks, fine-tune or screen it, predict."""
