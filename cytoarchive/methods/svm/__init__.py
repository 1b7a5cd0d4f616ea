"""SVM gating (Toedling et al., BMC Bioinformatics 7:282, 2006). Arrays only."""
