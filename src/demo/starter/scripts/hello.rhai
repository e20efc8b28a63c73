/// GET /hello?name=you. A file's path is its route, and a saved change is live at once.
fn GET(req) {
    #{ greeting: `Hello, ${req.query.name ?? "world"}!` }
}
