//! Cuts the two innermost axes of a nest into tiles, each of which a team of threads works on.
//!
//! The target's memory runs along *x*. A source whose memory runs along *y* is read in that direction
//! and handed over through group memory, so that both sides use whole cache lines.

use super::arguments::Arguments;
use super::axes::DeviceAxis;
use super::builder::{Builder, Value};
use super::ir::Fence;
use super::team::Team;
use crate::compute::ir::Type;

/// Group memory has 32 banks. One spare cell after so many puts a tile's column in different ones.
const BANKS: usize = 32;
/// The rows that a tile is given before it is widened, if no source runs along y.
const PLAIN_ROWS: usize = 4;

/// How much of a nest one team takes. All are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// For each thread.
    elements: usize,
    /// How many of those at a time are neighbours along x.
    width: usize,
    max_lanes: usize,
}

impl Share {
    /// For a GPU, which uses [`Tile::slots`].
    pub(super) fn of_team(elements: usize, width: usize, group_size: usize) -> Self {
        Self {
            elements,
            width,
            max_lanes: group_size,
        }
    }

    /// For a CPU, which uses [`Tile::for_each_row`].
    pub(super) fn alone(elements: usize) -> Self {
        Self::of_team(elements, 1, 1)
    }
}

/// The tiles of one launch. Their sides are powers of two, and no longer than they need to be.
pub(super) struct Tiles {
    lens: [usize; 2],
    sides: [usize; 2],
    lanes: usize,
    planes: usize,
}

impl Tiles {
    /// For `planes` of `lens`. They are square if a source runs along y, and so `is_crossed`.
    pub(super) fn new(lens: [usize; 2], planes: usize, share: Share, is_crossed: bool) -> Self {
        let most = share.elements * share.max_lanes;
        let [widest, tallest] = lens.map(|len| len.min(most).next_power_of_two());
        let rows = match is_crossed {
            true => 1 << (most.ilog2() / 2),
            false => PLAIN_ROWS,
        };
        let width = (most / rows.min(tallest)).min(widest).max(share.width);
        let height = (most / width).min(tallest).max(share.elements / width);
        Self {
            lens,
            sides: [width, height],
            lanes: width * height / share.elements,
            planes,
        }
    }

    /// How many there are along x and along y: the lengths that those axes are passed with.
    pub(super) fn grid(&self) -> [u64; 2] {
        [0, 1].map(|axis| self.lens[axis].div_ceil(self.sides[axis]) as u64)
    }

    fn count(&self) -> u64 {
        self.grid().iter().product::<u64>() * self.planes as u64
    }

    pub(super) fn groups(&self, group_size: usize) -> u64 {
        self.count().div_ceil((group_size / self.lanes) as u64)
    }

    /// For [`Tile::declare`].
    pub(super) fn pass<S>(&self, arguments: &mut Arguments<'_, S>) {
        arguments.scalar(self.lanes.ilog2().into());
        arguments.scalar(self.count());
        for (len, side) in self.lens.into_iter().zip(self.sides) {
            arguments.scalar(len as u64);
            arguments.scalar(side.ilog2().into());
        }
    }
}

/// A position within a tile, as x and y of type `U32`.
pub(super) type Point<'b> = [Value<'b>; 2];

/// The tile of the thread's team.
pub(super) struct Tile<'b> {
    team: Team<'b>,
    side_bits: [Value<'b>; 2],
    /// The coordinates of its first element along x and y, as `I64`.
    pub(super) corner: [Value<'b>; 2],
    /// Its position along the other axes.
    pub(super) plane: Value<'b>,
    /// How far it goes before the axes end.
    pub(super) size: Point<'b>,
    /// False for a spare team of the last group, which is given the last tile again.
    is_own: Value<'b>,
}

impl<'b> Tile<'b> {
    /// `axes` are x and y.
    pub(super) fn declare(b: &'b Builder, axes: &[DeviceAxis<'b>]) -> Self {
        let (lane_bits, count) = (b.scalar(Type::U32), b.scalar(Type::I64));
        let team = Team::of_neighbours(lane_bits);
        let wanted = team.number(b.group());
        let mut plane = wanted.min(count - 1);
        let sides = [0, 1].map(|axis| {
            let (len, bits) = (b.scalar(Type::I64), b.scalar(Type::U32));
            let (above, position) = axes[axis].divide(plane);
            plane = above;
            let corner = position << bits.cast(Type::I64);
            let size = (len - corner).min((bits.alike(1) << bits).cast(Type::I64));
            (bits, corner, size.cast(Type::U32))
        });
        Self {
            team,
            side_bits: sides.map(|side| side.0),
            corner: sides.map(|side| side.1),
            size: sides.map(|side| side.2),
            plane,
            is_own: wanted.lt(count),
        }
    }

    /// Calls `visit` with the start of each row, for a team of one.
    pub(super) fn for_each_row(&self, visit: impl FnOnce(Point<'b>)) {
        let rows = self.is_own.select(self.size[1], 0);
        rows.builder().count(0, rows, 1, |y| visit([y.alike(0), y]));
    }

    /// The start of each run of `width` neighbours among the thread's `elements`. Some may lie
    /// beyond the edge.
    pub(super) fn slots(&self, elements: usize, width: usize) -> Vec<Point<'b>> {
        self.points(elements / width, width, 0)
    }

    /// The thread's points, when the team goes along `axis` first, in steps of `width`.
    fn points(&self, count: usize, width: usize, axis: usize) -> Vec<Point<'b>> {
        let point = |k| {
            let number = (self.team.lane + self.team.lanes * k) * width;
            let mut point = [number >> self.side_bits[axis]; 2];
            point[axis] = number - (point[axis] << self.side_bits[axis]);
            point
        };
        (0..count).map(point).collect()
    }

    /// Whether the team is to write `point`.
    pub(super) fn owns(&self, [x, y]: Point<'b>) -> Value<'b> {
        self.is_own & x.lt(self.size[0]) & y.lt(self.size[1])
    }

    /// The nearest point within the edges. Reading there needs no branch to keep loads apart.
    pub(super) fn nearest(&self, point: Point<'b>) -> Point<'b> {
        [0, 1].map(|axis| point[axis].min(self.size[axis] - 1))
    }

    /// Has the team `load` values of these `types` at every point, going along y first, and gives a
    /// function that reads them. Each thread takes `elements`. The whole group must get here.
    pub(super) fn stage(
        &self,
        elements: usize,
        types: &[Type],
        load: &dyn Fn(Point<'b>) -> Vec<Value<'b>>,
    ) -> impl Fn(Point<'b>) -> Vec<Value<'b>> + use<'b> {
        let (b, [x_bits, y_bits]) = (self.plane.builder(), self.side_bits);
        let len = b.group_size() * elements;
        let array = |&ty| b.group_array(ty, len + len / BANKS);
        let arrays: Vec<_> = types.iter().map(array).collect();
        let first_row = self.team.member << y_bits;
        let cell = move |[x, y]: Point<'b>| {
            let dense = ((first_row + y) << x_bits) + x;
            dense + (dense >> BANKS.ilog2())
        };
        let points = self.points(elements, 1, 1).into_iter();
        let loaded = points.map(|point| (cell(point), load(self.nearest(point))));
        for (cell, values) in loaded.collect::<Vec<_>>() {
            for (array, value) in arrays.iter().zip(values) {
                array.store(cell, value);
            }
        }
        b.barrier(Fence::Group);
        move |point| {
            let cell = cell(point);
            arrays.iter().map(|array| array.load(cell)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_are_square_only_where_that_helps_and_the_axes_allow() {
        let share = Share::of_team(4, 1, 256);
        for (lens, is_crossed, sides, lanes) in [
            ([500, 500], true, [32, 32], 256),
            ([500, 500], false, [256, 4], 256),
            ([5000, 1], false, [1024, 1], 256),
            ([3, 5000], true, [4, 256], 256),
            ([5000, 3], true, [256, 4], 256),
            ([3, 3], true, [4, 4], 4),
            ([2, 1], false, [2, 2], 1),
        ] {
            let tiles = Tiles::new(lens, 1, share, is_crossed);
            assert_eq!((tiles.sides, tiles.lanes), (sides, lanes), "{lens:?}");
        }
    }
}
