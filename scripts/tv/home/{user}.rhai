import "_lib/tiles" as tiles;

const TILES_PER_ROW = 6;

/// The TV's home screen: a grid of rows, in one round trip.
fn GET(req) {
    let user = req.params.user;
    lists::home(user)
        .flat_map(|home| home.rows)
        .flat_map_ordered(|list| row(user, list))
        .to_list()
}

/// One row of the grid. A row that fails is left out, and the rest of the screen still shows.
fn row(user, list) {
    tiles::first(TILES_PER_ROW, user, list)
        .to_list()
        .map(|found| #{ title: list.title, tiles: found })
        .do_on_error(|e| log::warn(`left out the row "${list.title}":`, e.message))
        .on_error_complete()
}
