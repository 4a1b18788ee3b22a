def test_it_tells_of_a_store_that_is_not_distributed_or_is_so_in_part(citus, cli):
    with citus.new_store(shards=None) as location:
        at = "--json", "--location", location
        code, output, _ = cli("doctor", *at)
        assert (code, "not distributed" in output) == (0, True)
        citus.sql("SELECT create_distributed_table('spaces', 'space', shard_count => 2)", within=location)
        code, output, _ = cli("doctor", *at)
        assert (code, "not where they belong: derived, events" in output) == (1, True)
        assert cli("distribute", *at)[0] == 0
        code, output, _ = cli("doctor", *at)
        assert (code, "shards: 1 on" in output) == (0, True)


def test_it_fails_for_a_worker_that_its_own_space_does_not_need(own_citus, cli):
    lost, healthy = own_citus.workers
    with own_citus.new_store() as location:
        space = own_citus.space_on(location, healthy)
        with own_citus.without(lost):
            code, output, _ = cli("doctor", "--json", "--location", location, "--space", space)
        assert (code, f"127.0.0.1:{lost} does not answer" in output) == (1, True)
