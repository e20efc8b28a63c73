/// Greets the caller. Change the greeting and save: the next request gets the new one.
fn GET(req) {
    #{ greeting: `Hello, ${req.query.name ?? "world"}!` }
}
