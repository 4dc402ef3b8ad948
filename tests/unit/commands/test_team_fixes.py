from bordure.commands.team_fixes import for_team
from bordure.findings import Code, error


def test_a_team_is_sent_to_the_platform_for_what_it_cannot_change():
    fix = for_team(error(Code.LISTENER_MISSING, "no listener", "Run `pulumi up`.")).fix
    assert fix == "If this lasts, pass it on to the platform, with this advice: Run `pulumi up`."
