from console.options import Config, Data, End, Json, Preset, Start, date_of, settings_of


def replay(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    as_json: Json = False,
) -> None:
    """Run the desk on Temporal over candle files, bar after bar, on the paper venue."""
    from console.connections import run_async
    from console.running.replay import run_replay
    from console.views.model_cost import show_model_cost
    from steadyhand.isolation.loading import load_roster
    from steadyhand.market.recording import Recording, checked_span, read_market

    roster = run_async(load_roster(settings_of(config, preset)))
    market = read_market(data, roster.settings)
    market.load_references(roster.lineup.depth.references)
    recording = Recording(*checked_span(market, date_of(start), date_of(end)), str(data.resolve()))
    show_model_cost(roster.settings, market, recording.start, recording.end)
    run_async(run_replay(roster, recording, market, as_json))
