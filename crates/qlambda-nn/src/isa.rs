//! The choice of instruction set.

use std::sync::LazyLock;

use fearless_simd::{Fallback, Level, prelude::*};

/// Compiles `$body` once for each instruction set and runs the copy for `$isa`.
///
/// Whatever the body calls must be `#[inline(always)]` to be compiled with it.
macro_rules! vectorized {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa.0 {
            $crate::isa::Token::Portable($simd) => vectorized!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx2($simd) => vectorized!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx512($simd) => vectorized!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Token::Neon($simd) => vectorized!(@run $simd, $body),
        }
    };
    (@run $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use vectorized;

/// An instruction set that this machine can run. All of them compute the same bits.
///
/// The default is the fastest one, or the available one that the environment variable
/// `QLAMBDA_ISA` names. It is chosen once in a process.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Portable(Fallback),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
}

impl Isa {
    /// Every instruction set that this machine has, fastest first. The last is `portable`.
    pub fn available() -> Vec<Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx512().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx2().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            Level::new().as_neon().map(Token::Neon),
            Some(Token::Portable(Fallback::new())),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    /// Runs a copy of `work` that is compiled for it, so that plain loops use its registers. No bit changes.
    /// The closure, and whatever it calls, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        vectorized!(self, simd => {
            let _ = simd;
            work()
        })
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Portable(_) => "portable",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
        }
    }
}

impl Default for Isa {
    fn default() -> Self {
        static CHOSEN: LazyLock<Isa> = LazyLock::new(|| {
            let (available, wanted) = (Isa::available(), std::env::var("QLAMBDA_ISA"));
            let named = available.iter().find(|isa| wanted.as_deref() == Ok(isa.name()));
            *named.unwrap_or(&available[0])
        });
        *CHOSEN
    }
}

/// Whether `S` computes number by number. Wide kernels would be no faster there, and take longer to compile than
/// all others together.
pub(crate) const fn is_scalar<S: Simd>() -> bool {
    S::f32s::LEN == 4 && !cfg!(target_arch = "aarch64")
}
