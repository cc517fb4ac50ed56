//! What agents change on images: their papers' settings for MinAtar, and then for Atari.
//!
//! Where a paper lets ε fall over a share of the run, the steps here are that share of a million.

/// Young and Tian (2019), and Mnih et al. (2015). The latter add 0.01 under the root for gradients
/// that are summed over 32 samples. Beside the root and for their mean, that is 0.1 / 32.
pub(super) const DQN: [&str; 2] = [
    "optimizer = 'centered-rmsprop'
     learning_rate = 2.5e-4
     loss = 'huber'
     max_grad_norm = inf
     learning_starts = 5000
     target_update_interval = 1000
     exploration_final_eps = 0.1
     exploration_steps = 100_000",
    "optimizer = 'centered-rmsprop'
     learning_rate = 2.5e-4
     optimizer_eps = 3.125e-3
     loss = 'huber'
     max_grad_norm = inf
     buffer_size = 1_000_000
     learning_starts = 50_000
     target_update_interval = 10_000
     exploration_final_eps = 0.1
     exploration_steps = 1_000_000",
];

/// Obando-Ceron and Castro (2021), and Bellemare, Dabney and Munos (2017).
pub(super) const C51: [&str; 2] = [
    "learning_rate = 2.5e-4
     optimizer_eps = 3.125e-4
     train_freq = 4
     target_update_interval = 1000
     exploration_final_eps = 0.01
     exploration_steps = 250_000",
    "learning_rate = 2.5e-4
     optimizer_eps = 3.125e-4
     buffer_size = 1_000_000
     learning_starts = 50_000
     target_update_interval = 10_000
     exploration_final_eps = 0.01
     exploration_steps = 1_000_000",
];

/// Obando-Ceron and Castro (2021), and Dabney et al. (2018) as DQN Zoo has it.
pub(super) const QR_DQN: [&str; 2] = [
    "atoms = 51
     kappa = 1
     learning_rate = 1e-4
     optimizer_eps = 3.125e-4
     train_freq = 4
     target_update_interval = 1000
     exploration_final_eps = 0.01
     exploration_steps = 250_000",
    "atoms = 201
     kappa = 1
     learning_rate = 5e-5
     optimizer_eps = 3.125e-4
     buffer_size = 1_000_000
     learning_starts = 50_000
     target_update_interval = 10_000
     exploration_final_eps = 0.01
     exploration_steps = 1_000_000",
];

/// Obando-Ceron and Castro (2021), and Hessel et al. (2018).
pub(super) const RAINBOW: [&str; 2] = [
    "normalize_obs = false
     learning_rate = 2.5e-4
     optimizer_eps = 3.125e-4
     train_freq = 4
     random_starts = false
     target_update_interval = 1000
     importance_steps = 1_000_000",
    "normalize_obs = false
     learning_rate = 6.25e-5
     optimizer_eps = 1.5e-4
     buffer_size = 1_000_000
     learning_starts = 20_000
     random_starts = false
     target_update_interval = 8000
     importance_steps = 50_000_000",
];

/// Van Hasselt, Hessel and Aslanides (2019), who used Atari only.
pub(super) const DER: [&str; 2] = [
    "normalize_obs = false",
    "normalize_obs = false
     conv = [[32, 5, 5], [64, 5, 5]]",
];

/// Gallici et al. (2024).
pub(super) const PQN: [&str; 2] = [
    "n_envs = 128
     learning_rate = 5e-4
     exploration_steps = 100_000",
    "n_envs = 128
     learning_rate = 2.5e-4
     exploration_final_eps = 0.001
     exploration_steps = 100_000",
];

/// Elsayed et al. (2024).
pub(super) const STREAM_Q: [&str; 2] = [
    "exploration_final_eps = 0.01
     exploration_steps = 200_000",
    "conv = [[32, 8, 5], [64, 4, 3], [64, 3, 2]]
     net_arch = [256]
     exploration_final_eps = 0.01
     exploration_steps = 50_000",
];

/// From no paper. A pass over an image is expensive, and λ-returns learn the most from each.
pub(super) const AUTO: [&str; 2] = [
    "n_steps = 'episode'
     td_lambda = 0.8
     double = false
     block_size = 32
     learning_rate = 5e-4
     average_updates = 500
     exploration_steps = 50_000",
    "n_steps = 'episode'
     td_lambda = 0.8
     double = false
     block_size = 32
     learning_rate = 2.5e-4
     average_updates = 500
     exploration_steps = 50_000
     correction = 'none'
     exploration = 'epsilon'
     exploration_final_eps = 0.02
     exploration_duration = 100
     tabulate = false
     conv = [[16, 8, 4], [32, 4, 2]]
     net_arch = [256]",
];
