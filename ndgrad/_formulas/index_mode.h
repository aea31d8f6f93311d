// What becomes of an index that is off its axis, on both back ends.
#pragma once

enum IndexMode {
    CLIP,       // it moves to the nearer end
    WRAP,       // it is taken modulo the length
    RAISE,      // it is refused
    FROM_END,   // a negative one counts from the end, and any other is refused
    CLIP_BELOW  // a negative one becomes 0, and any other is refused
};
