// `weft test` runs every `test_` function, on a virtual clock and with no network.

fn test_the_price_is_in_whole_units() {
    mock("catalog::product", |id| #{ name: "Teapot", cents: 1950 });

    assert_eq(request("GET", "/shop/products/7").body, #{ id: "7", name: "Teapot", price: 19.5 });
}

fn test_a_slow_catalog_falls_back() {
    mock("catalog::product", |id| just(#{ name: "Teapot", cents: 1950 }).delay(5000));

    assert_eq(request("GET", "/shop/products/7").body.name, "Sample product");
}
