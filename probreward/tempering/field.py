"""The tempering field of a known utility."""

from torch import Tensor

from probreward.tempering.choice import ChoiceModel


def tempering_field(utility: Tensor, rival_utility: Tensor, choice: ChoiceModel) -> Tensor:
    """Compute the factor that turns the winner's score into the annotator's.

        tau(x) = E_x'[w] / E_x'[dw/du]
        grad u = tau * (grad log p_winner - grad log lambda)

    Args:
        utility: u(x), shape (n,).
        rival_utility: u(x') for draws x' from the candidate density lambda, shape (m,).
        choice: Gives the win probability w.

    Returns:
        tau(x), shape (n,), never below the choice noise.
    """
    gap = utility[:, None] - rival_utility
    return (choice.log_win(gap).logsumexp(dim=1) - choice.log_slope(gap).logsumexp(dim=1)).exp()
