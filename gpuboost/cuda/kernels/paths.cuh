// The marks that a path collects under interaction constraints, as in cpu/paths.py.

INLINE u32 joined_marks(const Growth& growth, u32 id, u32 column, int word) {
    const u32 collected = id < growth.n_trees ? 0 : growth.paths[id * growth.n_mark_words + word];
    return collected | growth.marks[column * growth.n_mark_words + word];
}

INLINE bool may_split(const Growth& growth, u32 id, u32 column) {
    int n_marks = 0;
#pragma unroll 1
    for (int word = 0; word < growth.n_mark_words; ++word)
        n_marks += __popc(joined_marks(growth, id, column, word));
    return n_marks <= growth.most_marks;
}

// To the children of a node that is split, by a warp.
INLINE void extend_paths(const Growth& growth, u32 id, u32 column, u32 left) {
    u32* own = growth.paths + left * growth.n_mark_words;
#pragma unroll 1
    for (int word = lane_index(); word < growth.n_mark_words; word += WARP)
        own[word] = own[growth.n_mark_words + word] = joined_marks(growth, id, column, word);
}
