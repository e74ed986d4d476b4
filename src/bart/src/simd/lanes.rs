//! The few operations on bit masks that differ between instruction sets.

use pulp::{Simd, m32};
use recurtrees_core::Rule;

use super::WORD;

pub trait Lanes: Simd {
    /// Lane `i` is set where bit `i` is. Higher bits are ignored.
    fn lane_mask(self, bits: u64) -> Self::m32s;

    /// Bit `i` is set where `bins[i]` goes left.
    #[inline(always)]
    fn goes_left(self, rule: Rule, bins: &[u8; WORD]) -> u64 {
        // The product gathers the low bit of each of eight bytes into the top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let mut flags = [0; WORD];
        for (flag, &bin) in flags.iter_mut().zip(bins) {
            *flag = u8::from(rule.goes_left(bin));
        }
        let mut bits = 0;
        for (index, &eight) in flags.as_chunks().0.iter().enumerate() {
            bits |= (u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56) << (8 * index);
        }
        bits
    }

    /// Places the low bits of `bits` at the set positions of `places`.
    #[inline(always)]
    fn deposit(self, mut bits: u64, mut places: u64) -> u64 {
        let mut deposited = 0;
        while places != 0 {
            let lowest = places & places.wrapping_neg();
            deposited |= lowest * (bits & 1);
            places ^= lowest;
            bits >>= 1;
        }
        deposited
    }

    #[inline(always)]
    fn add_where(self, mask: Self::m32s, sum: Self::f32s, term: Self::f32s) -> Self::f32s {
        self.add_f32s(sum, self.and_f32s(pulp::cast(mask), term))
    }

    /// The mask of one word's vector number `index`.
    #[inline(always)]
    fn vector_mask(self, word: &u64, index: usize) -> Self::m32s {
        self.lane_mask(word >> (index * Self::F32_LANES))
    }
}

#[repr(align(32))]
struct MaskTable<const LANES: usize, const PATTERNS: usize>([[m32; LANES]; PATTERNS]);

impl<const LANES: usize, const PATTERNS: usize> MaskTable<LANES, PATTERNS> {
    const fn new() -> Self {
        let mut table = [[m32::new(false); LANES]; PATTERNS];
        let mut entry = 0;
        while entry < LANES * PATTERNS {
            let (bits, lane) = (entry / LANES, entry % LANES);
            table[bits][lane] = m32::new((bits >> lane) & 1 == 1);
            entry += 1;
        }
        Self(table)
    }
}

static FOUR_LANES: MaskTable<4, 16> = MaskTable::new();

impl Lanes for pulp::Scalar128b {
    #[inline(always)]
    fn lane_mask(self, bits: u64) -> Self::m32s {
        pulp::cast(FOUR_LANES.0[bits as usize % 16])
    }
}

#[cfg(target_arch = "aarch64")]
impl Lanes for pulp::aarch64::Neon {
    #[inline(always)]
    fn lane_mask(self, bits: u64) -> Self::m32s {
        pulp::cast(FOUR_LANES.0[bits as usize % 16])
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::_pdep_u64;

    use pulp::x86::{V3, V4};
    use pulp::{b16, cast};

    use super::*;

    static EIGHT_LANES: MaskTable<8, 256> = MaskTable::new();

    impl Lanes for V3 {
        #[inline(always)]
        fn lane_mask(self, bits: u64) -> Self::m32s {
            cast(EIGHT_LANES.0[bits as usize % 256])
        }

        #[inline(always)]
        fn goes_left(self, rule: Rule, bins: &[u8; WORD]) -> u64 {
            let mut bits = 0;
            for (index, &half) in bins.as_chunks::<32>().0.iter().enumerate() {
                let shifted = self.wrapping_sub_u8x32(cast(half), self.splat_u8x32(rule.first));
                let left = self.cmp_le_u8x32(shifted, self.splat_u8x32(rule.span));
                let half_bits = self.avx2._mm256_movemask_epi8(cast(left)) as u32;
                bits |= u64::from(half_bits) << (32 * index);
            }
            bits
        }

        #[inline(always)]
        fn deposit(self, bits: u64, places: u64) -> u64 {
            // SAFETY: a `V3` exists only on processors with BMI2.
            unsafe { _pdep_u64(bits, places) }
        }

        #[inline(always)]
        fn vector_mask(self, word: &u64, index: usize) -> Self::m32s {
            self.lane_mask(bytemuck::bytes_of(word)[index].into())
        }
    }

    impl Lanes for V4 {
        #[inline(always)]
        fn lane_mask(self, bits: u64) -> Self::m32s {
            b16(bits as u16)
        }

        #[inline(always)]
        fn add_where(self, mask: Self::m32s, sum: Self::f32s, term: Self::f32s) -> Self::f32s {
            self.select_f32s(mask, self.add_f32s(sum, term), sum)
        }

        #[inline(always)]
        fn goes_left(self, rule: Rule, bins: &[u8; WORD]) -> u64 {
            let (first, span) = (cast([rule.first; WORD]), cast([rule.span; WORD]));
            let shifted = self.avx512bw._mm512_sub_epi8(cast(*bins), first);
            self.avx512bw._mm512_cmple_epu8_mask(shifted, span)
        }

        #[inline(always)]
        fn deposit(self, bits: u64, places: u64) -> u64 {
            V3::deposit(*self, bits, places)
        }

        #[inline(always)]
        fn vector_mask(self, word: &u64, index: usize) -> Self::m32s {
            b16(bytemuck::cast_ref::<u64, [u16; 4]>(word)[index])
        }
    }
}
