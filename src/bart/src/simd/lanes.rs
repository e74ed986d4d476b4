//! The few operations on bit masks that differ between instruction sets.

use pulp::{Simd, m32};
use recurtrees_core::Rule;

use super::{Bytes, WORD};

/// Entries in a table that [`Lanes::look_up`] reads.
pub const LOOK_UP: usize = 8;

pub trait Lanes: Simd {
    /// Lane `i` is set where bit `i` is. Higher bits are ignored.
    fn lane_mask(self, bits: u64) -> Self::m32s;

    /// The inverse of [`Self::lane_mask`].
    #[inline(always)]
    fn bits(self, mask: Self::m32s) -> u64 {
        let ones = self.select_u32s(mask, self.splat_u32s(1), self.splat_u32s(0));
        let lanes: &[u32] = bytemuck::cast_slice(std::slice::from_ref(&ones));
        lanes
            .iter()
            .rfold(0, |bits, &lane| bits << 1 | u64::from(lane))
    }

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
    fn vector_mask(self, word: u64, index: usize) -> Self::m32s {
        self.lane_mask(word >> (index * Self::F32_LANES))
    }

    #[inline(always)]
    fn equal(self, bytes: &Bytes, byte: u8) -> u64 {
        self.goes_left(Rule::equal(0, byte), &bytes.0)
    }

    /// Turns each `old` byte whose bit of `kept` is clear into `new`.
    #[inline(always)]
    fn replace_unless(self, kept: u64, mut bytes: Bytes, old: u8, new: u8) -> Bytes {
        for (eight, kept) in bytes
            .0
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip(kept.to_le_bytes())
        {
            for (index, byte) in eight.iter_mut().enumerate() {
                *byte = if (kept & (1 << index) == 0) & (*byte == old) {
                    new
                } else {
                    *byte
                };
            }
        }
        bytes
    }

    /// The entries that vector number `index` of `bytes` names, modulo the table's length.
    #[inline(always)]
    fn look_up(self, table: &[f32; LOOK_UP], bytes: &Bytes, index: usize) -> Self::f32s {
        let mut found = self.splat_f32s(0.0);
        let lanes: &mut [f32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut found));
        for (lane, &byte) in lanes.iter_mut().zip(&bytes.0[index * Self::F32_LANES..]) {
            *lane = table[usize::from(byte) % LOOK_UP];
        }
        found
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
    use std::arch::x86_64::{__m256i, _pdep_u64};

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
        fn bits(self, mask: Self::m32s) -> u64 {
            self.avx._mm256_movemask_ps(cast(mask)) as u64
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
        fn replace_unless(self, kept: u64, bytes: Bytes, old: u8, new: u8) -> Bytes {
            // Each byte takes a copy of the byte that holds its bit, and tests that bit.
            let copies = cast([0, 1, 2, 3].map(|index: u64| index * 0x0101_0101_0101_0101));
            let own_bit = cast([0x8040_2010_0804_0201_u64; 4]);
            let (avx2, mut halves) = (self.avx2, cast::<_, [__m256i; 2]>(bytes));
            for (index, half) in halves.iter_mut().enumerate() {
                let bits =
                    avx2._mm256_shuffle_epi8(cast([(kept >> (32 * index)) as u32; 8]), copies);
                let kept = avx2._mm256_cmpeq_epi8(avx2._mm256_and_si256(bits, own_bit), own_bit);
                let is_old = avx2._mm256_cmpeq_epi8(*half, cast(self.splat_u8x32(old)));
                let replaced = avx2._mm256_andnot_si256(kept, is_old);
                *half = avx2._mm256_blendv_epi8(*half, cast(self.splat_u8x32(new)), replaced);
            }
            cast(halves)
        }

        #[inline(always)]
        fn look_up(self, table: &[f32; LOOK_UP], bytes: &Bytes, index: usize) -> Self::f32s {
            let eight = u64::from_le_bytes(bytes.0.as_chunks().0[index]);
            let entries = self.avx2._mm256_cvtepu8_epi32(cast([eight, 0]));
            cast(self.avx2._mm256_permutevar8x32_ps(cast(*table), entries))
        }
    }

    impl Lanes for V4 {
        #[inline(always)]
        fn lane_mask(self, bits: u64) -> Self::m32s {
            b16(bits as u16)
        }

        #[inline(always)]
        fn bits(self, mask: Self::m32s) -> u64 {
            mask.0.into()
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
        fn replace_unless(self, kept: u64, bytes: Bytes, old: u8, new: u8) -> Bytes {
            let replaced = self.equal(&bytes, old) & !kept;
            cast(
                self.avx512bw
                    ._mm512_mask_blend_epi8(replaced, cast(bytes), cast([new; WORD])),
            )
        }

        #[inline(always)]
        fn look_up(self, table: &[f32; LOOK_UP], bytes: &Bytes, index: usize) -> Self::f32s {
            let entries = self
                .avx512f
                ._mm512_cvtepu8_epi32(cast(bytes.0.as_chunks::<16>().0[index]));
            cast(
                self.avx512f
                    ._mm512_permutexvar_ps(entries, cast([*table; 2])),
            )
        }
    }
}
