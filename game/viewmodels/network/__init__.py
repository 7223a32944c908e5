"""The data of the network page: a network's diagram, and the phases of one update."""
