//! Hashes, signatures and random ids.

use std::cell::RefCell;

use ring::{
    digest, hmac,
    rand::{SecureRandom, SystemRandom},
};
use subtle::ConstantTimeEq;

use super::{Library, data};
use crate::{Result, budget, value::Secret};

/// Little enough to get through well within a time slice.
const CHUNK: usize = 32 * 1024;
/// A system call for each UUID would cost more than all the rest, so one call fetches the bytes of this many.
const UUIDS_PER_FETCH: usize = 32;

thread_local! {
    /// Bytes from the system's random source, and how many UUIDs' worth are unused.
    static RANDOM: RefCell<([[u8; 16]; UUIDS_PER_FETCH], usize)> = const { RefCell::new(([[0; 16]; UUIDS_PER_FETCH], 0)) };
}

pub(super) fn define(library: &mut Library) {
    library.pure("sha256(text: string) -> string", "The SHA-256 of a string or bytes, in hex.", |args| {
        let mut hash = digest::Context::new(&digest::SHA256);
        in_chunks(&data(args, 0)?, |chunk| hash.update(chunk))?;
        Ok(hex::encode(hash.finish()).into())
    });
    library.pure(
        "hmac_sha256(key: string, text: string) -> string",
        "The HMAC-SHA-256 of a string or bytes, in hex. The key may be a secret.",
        |args| {
            let key = match args.value(0).as_opaque::<Secret>() {
                Some(Secret(secret)) => secret.as_bytes().into(),
                None => data(args, 0)?,
            };
            budget::spend(key.len())?;
            let mut signature = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &key));
            in_chunks(&data(args, 1)?, |chunk| signature.update(chunk))?;
            Ok(hex::encode(signature.sign()).into())
        },
    );
    library.pure(
        "constant_time_eq(a: string, b: string) -> bool",
        "Compares strings or bytes without revealing where they differ. `()` equals nothing.",
        |args| {
            // A signature header that is missing is a wrong signature, not a fault of the script.
            if args.value(0).is_unit() || args.value(1).is_unit() {
                return Ok(false.into());
            }
            let (a, b) = (data(args, 0)?, data(args, 1)?);
            let mut same = a.len().ct_eq(&b.len());
            for (a, b) in a.chunks(CHUNK).zip(b.chunks(CHUNK)) {
                budget::spend(a.len())?;
                same &= a.ct_eq(b);
            }
            Ok(bool::from(same).into())
        },
    );
    library.effect("uuid() -> string", "A random UUID (version 4) that cannot be guessed.", |args| {
        let mut id = random_bytes().ok_or_else(|| args.error("the system gave no random numbers"))?;
        id[6] = id[6] & 0x0f | 0x40;
        id[8] = id[8] & 0x3f | 0x80;
        let mut text = String::with_capacity(36);
        for (index, byte) in id.into_iter().enumerate() {
            text.extend(matches!(index, 4 | 6 | 8 | 10).then_some('-'));
            text.extend([byte >> 4, byte & 0xf].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
        }
        Ok(text.into())
    });
}

fn random_bytes() -> Option<[u8; 16]> {
    RANDOM.with_borrow_mut(|(fetched, unused)| {
        if *unused == 0 {
            SystemRandom::new().fill(fetched.as_flattened_mut()).ok()?;
            *unused = UUIDS_PER_FETCH;
        }
        *unused -= 1;
        Some(fetched[*unused])
    })
}

fn in_chunks(data: &[u8], mut take: impl FnMut(&[u8])) -> Result<()> {
    for chunk in data.chunks(CHUNK) {
        take(chunk);
        budget::spend(chunk.len() / 16)?;
    }
    Ok(())
}
