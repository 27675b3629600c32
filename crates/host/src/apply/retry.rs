//! Retries an apply whose plan became stale.

use diagnostics::{ErrorKind, Result};

/// Maximum number of retries after `ErrorKind::Overtaken`. Each retry means that another apply
/// committed, so this bounds the number of concurrent applies.
const MAX_CONTENTION_RETRIES: usize = 256;

/// Maximum number of retries after `ErrorKind::Stale`, when a file changed after planning.
const MAX_STALE_RETRIES: usize = 2;

/// Calls `attempt`, which plans and applies, and retries while its inner result is a stale plan.
///
/// The argument of `attempt` is `true` on a retry. Its outer error is never retried.
pub fn retry_if_stale<T>(mut attempt: impl FnMut(bool) -> Result<Result<T>>) -> Result<T> {
    let (mut contention_retries, mut stale_retries) =
        (0..MAX_CONTENTION_RETRIES, 0..MAX_STALE_RETRIES);
    let mut result = attempt(false)?;
    loop {
        result = match result.as_ref().map_err(|error| error.kind) {
            Err(ErrorKind::Overtaken) if contention_retries.next().is_some() => attempt(true)?,
            Err(ErrorKind::Stale) if stale_retries.next().is_some() => attempt(true)?,
            _ => return result,
        };
    }
}

#[cfg(test)]
mod tests {
    use diagnostics::Error;

    use super::*;

    #[test]
    fn retry_count_depends_on_the_error() {
        for (kind, is_outer, expected_retries) in [
            (ErrorKind::Stale, false, MAX_STALE_RETRIES),
            (ErrorKind::Overtaken, false, MAX_CONTENTION_RETRIES),
            (ErrorKind::Conflict, false, 0),
            (ErrorKind::Stale, true, 0),
        ] {
            let mut retry_count = 0;
            let result = retry_if_stale::<()>(|is_retry| {
                retry_count += usize::from(is_retry);
                let error = Error::new(kind, "failed");
                if is_outer { Err(error) } else { Ok(Err(error)) }
            });
            assert_eq!((result.unwrap_err().kind, retry_count), (kind, expected_retries));
        }
    }
}
