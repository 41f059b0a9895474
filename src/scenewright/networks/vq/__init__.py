"""Vector-quantized autoencoders: VQ-SEG and VQ-IMG."""
