/// GET /shop/products/7: a backend's reply, reshaped for the client.
fn GET(req) {
    let id = req.params.id;
    catalog::product(id).map(|product| #{ id: id, name: product.name, price: product.cents / 100.0 })
}
