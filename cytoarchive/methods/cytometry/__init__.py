"""From stored values to named, compensated, scaled and checked events. Arrays only."""
