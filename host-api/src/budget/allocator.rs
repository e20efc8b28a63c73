//! An allocator that counts bytes for the request that is running.
//!
//! On a worker it also hands out the blocks that were freed last. mimalloc goes through a whole page before it
//! reuses one, so short-lived values would push what requests still need out of the processor's cache.

use std::{
    alloc::{GlobalAlloc, Layout},
    cell::Cell,
    ptr,
};

use mimalloc::MiMalloc;

use super::{add_held, remove_held};

/// Blocks that are kept come in multiples of this size and with this alignment, so that any of a class will do.
const STEP: usize = 16;
/// Up to this size each step is a class. Past it there are four to each doubling, as in mimalloc.
const SMALL: usize = 512;
const LARGEST_KEPT: usize = 64 << 10;
const CLASSES: usize = SMALL / STEP + 4 * (LARGEST_KEPT / SMALL).ilog2() as usize;
const KEPT_BYTES: usize = 6 << 20;

/// Memory limits work only in a program that makes this its `#[global_allocator]`.
pub struct CountingAllocator;

struct Freed {
    /// For each class, the block that was freed last. Each starts with a pointer to the one before it.
    last: [Cell<*mut u8>; CLASSES],
    /// How many more bytes may be kept.
    room: Cell<usize>,
}

thread_local! {
    static FREED: Freed = const { Freed { last: [const { Cell::new(ptr::null_mut()) }; CLASSES], room: Cell::new(0) } };
}

/// Lets this thread keep freed blocks. They are not given back when it ends, so it is for threads that last.
pub fn reuse_freed_blocks() {
    FREED.with(|freed| freed.room.set(KEPT_BYTES));
}

/// Gives the blocks that this thread keeps back to mimalloc.
pub(crate) fn release_freed_blocks() {
    for class in 0..CLASSES {
        let layout = Layout::from_size_align(size_of_class(class), STEP).expect("it is small");
        while let Some(block) = take_freed(class) {
            // SAFETY: mimalloc made it with this layout, and it is in no list any more.
            unsafe { MiMalloc.dealloc(block, layout) }
        }
    }
}

#[inline(always)]
fn take_freed(class: usize) -> Option<*mut u8> {
    FREED.with(|Freed { last, room }| {
        let block = Some(last[class].get()).filter(|block| !block.is_null())?;
        // SAFETY: `dealloc` wrote the pointer there.
        let next = unsafe { block.cast::<*mut u8>().read() };
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, for any address.
        unsafe {
            // Never null: an address that is not mapped costs a walk of the page tables each time.
            let ahead = std::hint::select_unpredictable(next.is_null(), block, next);
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(ahead.cast());
        }
        last[class].set(next);
        room.set(room.get() + size_of_class(class));
        Some(block)
    })
}

#[inline(always)]
fn size_of_class(class: usize) -> usize {
    match class.checked_sub(SMALL / STEP) {
        None => (class + 1) * STEP,
        Some(large) => (SMALL / 4 * (5 + large % 4)) << (large / 4),
    }
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    match layout.size().wrapping_sub(1) {
        _ if layout.align() > STEP => None,
        last @ ..SMALL => Some(last / STEP),
        last @ ..LARGEST_KEPT => {
            let doublings = (last / SMALL).ilog2() as usize;
            Some(SMALL / STEP + 4 * doublings + (last >> doublings) / (SMALL / 4) % 4)
        }
        _ => None,
    }
}

/// What mimalloc is asked for.
#[inline(always)]
fn rounded(layout: Layout) -> Layout {
    class_of(layout).and_then(|class| Layout::from_size_align(size_of_class(class), STEP).ok()).unwrap_or(layout)
}

// SAFETY: every block comes from mimalloc, with the `rounded` layout of what was asked for, and goes back with the
// same. A kept block has one place in one list until it is handed out. Nothing here allocates or panics.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add_held(layout.size());
        // SAFETY: the caller's promises are passed on.
        class_of(layout).and_then(take_freed).unwrap_or_else(|| unsafe { MiMalloc.alloc(rounded(layout)) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add_held(layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.alloc_zeroed(rounded(layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        remove_held(layout.size());
        let kept = class_of(layout).and_then(|class| {
            FREED.with(|Freed { last, room }| {
                room.set(room.get().checked_sub(size_of_class(class))?);
                // SAFETY: the block is ours again, with room and alignment for a pointer.
                unsafe { block.cast::<*mut u8>().write(last[class].replace(block)) };
                Some(())
            })
        });
        if kept.is_none() {
            // SAFETY: the caller's promises are passed on.
            unsafe { MiMalloc.dealloc(block, rounded(layout)) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size suits the alignment, and that the block is live.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            if class_of(layout) == class_of(new_layout) {
                remove_held(layout.size());
                add_held(new_size);
                return if class_of(layout).is_some() { block } else { MiMalloc.realloc(block, layout, new_size) };
            }
            let moved = self.alloc(new_layout);
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CLASSES, LARGEST_KEPT, Layout, class_of, size_of_class};

    #[test]
    fn each_size_has_the_smallest_class_that_holds_it() {
        for size in 1..=LARGEST_KEPT + 1 {
            let smallest = (0..CLASSES).find(|class| size_of_class(*class) >= size);
            assert_eq!(class_of(Layout::array::<u8>(size).unwrap()), smallest, "{size}");
        }
        assert_eq!(size_of_class(CLASSES - 1), LARGEST_KEPT);
    }

    #[test]
    fn blocks_keep_their_content_however_they_are_reused_and_resized() {
        super::reuse_freed_blocks();
        let (mut dice, mut held) = (fastrand::Rng::with_seed(1), vec![Vec::<u8>::new(); 200]);
        for _ in 0..10_000 {
            let (index, size) = (dice.usize(..held.len()), dice.usize(..100_000) >> dice.u8(..12));
            assert!(held[index] == vec![index as u8; held[index].len()]);
            if dice.bool() {
                held[index] = Vec::new();
            }
            held[index].resize(size, index as u8);
            held[index].shrink_to_fit();
            if dice.u8(..) == 0 {
                super::release_freed_blocks();
                assert_eq!(super::FREED.with(|freed| freed.room.get()), super::KEPT_BYTES);
            }
        }
    }
}
