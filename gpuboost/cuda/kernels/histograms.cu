// Histograms, built in shared memory with no bank conflicts.
//
// A block sums a pair of channels for a tile of 16 columns. That makes 32 tracks, and each has a
// bank to itself: a bin is 32 low words and then 32 high words. Four lanes read a row of the tile,
// and so hold eight tracks each. A warp reads eight rows, whose lanes visit their tracks in eight
// different orders, so that no two lanes are ever on one track.

// A card with under 64 KB of shared memory is given tiles of 8 columns, and has some conflicts.
#ifndef TILE_COLUMNS
#define TILE_COLUMNS 16
#endif

constexpr int HISTOGRAM_THREADS = 512, TRACKS = 2 * TILE_COLUMNS, BIN_WORDS = 2 * TRACKS;
constexpr int ROW_LANES = 4, LANE_COLUMNS = TILE_COLUMNS / ROW_LANES;
constexpr int ROWS_IN_FLIGHT = 2;  // for each lane, to hide the wait for memory

// The count rides in the top bits of the last channel, a Hessian, which is at most 2^32 a row.
constexpr int COUNT_SHIFT = 48, MOST_PIECE_ROWS = 65535;

// Clearing and writing out a tile takes about as long as this many rows.
constexpr int TILE_COST = 512, LEAST_HISTOGRAM_ROWS = 2048;

struct Tile {
    int first_column, channel;  // the first of its pair
    bool has_second, has_count;
};

// A lane's part of a row.
struct TileRow {
    u32 codes;
    Pair pair;
};

INLINE void add_row(u32* words, u32 codes, const Pair& pair) {
    constexpr int LANE_TRACKS = 2 * LANE_COLUMNS;
    u32* tracks = words + threadIdx.x % ROW_LANES * LANE_TRACKS;
    const int turn = threadIdx.x / ROW_LANES % LANE_TRACKS;
    const Pair in_turn = turn % 2 ? Pair{pair.second, pair.first} : pair;
#pragma unroll
    for (int step = 0; step < LANE_TRACKS; ++step) {
        // One instruction picks the column's code and moves it up a byte, which is 256 times it.
        const u32 code_256 = __byte_perm(codes, 0, 0x4404 | (turn / 2 ^ step / 2) << 4);
        u8* bin = reinterpret_cast<u8*>(tracks + (turn ^ step)) + code_256 / (64 / BIN_WORDS);
        u32* low = reinterpret_cast<u32*>(bin);
        add_in_halves(low, low + TRACKS, step % 2 ? in_turn.second : in_turn.first);
    }
}

template <typename ReadPair>
INLINE void add_rows(
    u32* words, const Growth& growth, const Tile& tile, const u32* __restrict__ rows, u32 n_rows,
    ReadPair pair_of) {
    constexpr int STRIDE = HISTOGRAM_THREADS / ROW_LANES;
    const u8* __restrict__ codes =
        growth.by_row + tile.first_column + threadIdx.x % ROW_LANES * LANE_COLUMNS;
    const u32 row_bytes = growth.row_bytes;
    const i64 one_row = i64(tile.has_count) << COUNT_SHIFT;
    // Three stages overlap: reading row numbers, reading those rows, and adding them.
    u32 listed[ROWS_IN_FLIGHT];
    TileRow fetched[ROWS_IN_FLIGHT];
    const auto list = [&](u32 place) { return rows[min(place, n_rows - 1)]; };
    const auto fetch = [&](u32 row) {
        return TileRow{*reinterpret_cast<const u32*>(codes + u64(row) * row_bytes), pair_of(row)};
    };
    u32 place = threadIdx.x / ROW_LANES;
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; ++i) {
        fetched[i] = fetch(list(place + i * STRIDE));
        listed[i] = list(place + (ROWS_IN_FLIGHT + i) * STRIDE);
    }
    while (place < n_rows) {
#pragma unroll
        for (int i = 0; i < ROWS_IN_FLIGHT; ++i, place += STRIDE) {
            // Rows past the end add zeros. Behind a branch, the compiler would put off the loads.
            const i64 mask = place < n_rows ? -1 : 0;
            const TileRow own = fetched[i];
            fetched[i] = fetch(listed[i]), listed[i] = list(place + 2 * ROWS_IN_FLIGHT * STRIDE);
            add_row(words, own.codes, {own.pair.first & mask, (own.pair.second + one_row) & mask});
        }
    }
}

// Neighbouring lanes add to neighbouring cells of a column, which the cache takes as one request.
INLINE void write_out(const u32* words, const Growth& growth, const Tile& tile, i64* histogram) {
    constexpr int NEIGHBOURS = 16;
    const int j = threadIdx.x / NEIGHBOURS % TILE_COLUMNS, column = tile.first_column + j;
    if (column >= growth.n_columns) return;
    const int n_channels = growth.n_derivatives + 1;
    const int n_cells = 3 * (growth.offsets[column + 1] - growth.offsets[column]);
    i64* sums = histogram + i64(growth.offsets[column]) * n_channels;
    const int first =
        threadIdx.x / (NEIGHBOURS * TILE_COLUMNS) * NEIGHBOURS + threadIdx.x % NEIGHBOURS;
    for (int cell = first; cell < n_cells; cell += HISTOGRAM_THREADS / TILE_COLUMNS) {
        const int bin = cell / 3, part = cell % 3;  // the pair, and then the count
        const u32* low = words + bin * BIN_WORDS + 2 * j + (part > 0);
        u64 sum = join_halves(low[0], low[TRACKS]);
        if (part == 1 && tile.has_count) sum &= (1ull << COUNT_SHIFT) - 1;
        if (part == 2) sum = tile.has_count ? sum >> COUNT_SHIFT : 0;
        const int channel = part == 2 ? n_channels - 1 : tile.channel + part;
        if (sum) fetch_add(sums + bin * n_channels + channel, sum);
    }
}

// blockIdx is a tile, a pair of channels, and a share of the rows. Blocks that read the same rows
// are neighbours, and so find them in the cache. Shared memory holds `most_bins` of a tile.
extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS, 2) build_histograms(
    Growth growth, const u32* ids, i64 n_built, i64 depth, i64 most_bins, i64* histograms) {
    DYNAMIC_SHARED(u32, words);
    const int channel = 2 * blockIdx.y, n_derivatives = growth.n_derivatives;
    const Tile tile{
        int(blockIdx.x * TILE_COLUMNS), channel, channel + 1 < n_derivatives,
        channel + 2 >= n_derivatives};
    const auto n_rows = [&](int slot) {
        return growth.nodes[ids[slot]].stop - growth.nodes[ids[slot]].start;
    };
    const Deal deal{blockIdx.z, gridDim.z, LEAST_HISTOGRAM_ROWS, TILE_COST};

    for_share(
        n_built, deal, reinterpret_cast<i64*>(words), n_rows, [&](int slot, u32 begin, u32 end) {
            const Node& node = growth.nodes[ids[slot]];
            const i64* __restrict__ own = growth.derivatives +
                set_of(growth, node) * growth.n_training * n_derivatives + channel;
            for (u32 piece = begin; piece < end; piece += MOST_PIECE_ROWS) {
                for (int i = threadIdx.x; i < most_bins * BIN_WORDS / 4; i += HISTOGRAM_THREADS)
                    reinterpret_cast<Pair*>(words)[i] = {};
                __syncthreads();
                const u32* rows = rows_at(growth, depth) + node.start + piece;
                const int count = min(end - piece, u32(MOST_PIECE_ROWS));
                if (n_derivatives % 2 == 0) {
                    add_rows(words, growth, tile, rows, count, [&](u64 row) {
                        return *reinterpret_cast<const Pair*>(own + row * u32(n_derivatives));
                    });
                } else {
                    add_rows(words, growth, tile, rows, count, [&](u64 row) {
                        const i64* first = own + row * u32(n_derivatives);
                        return Pair{first[0], tile.has_second ? first[1] : 0};
                    });
                }
                __syncthreads();
                write_out(
                    words, growth, tile, histograms + slot * growth.n_bins * (n_derivatives + 1));
                __syncthreads();
            }
        });
}
