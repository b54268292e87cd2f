def test_required_parameters_come_first(rhizo):
    for method in rhizo.call("rpc.discover")["methods"]:
        required = [param["required"] for param in method["params"]]
        assert required == sorted(required, reverse=True), method["name"]
