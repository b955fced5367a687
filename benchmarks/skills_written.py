"""Three skills for each of ALFWorld's task types. A model wrote them for the benchmark, and labelled them by type."""

from envrig.train.skills.skill import Skill

WRITTEN = {
    "pick_and_place_simple": [
        Skill(
            "Fetch, then deliver",
            "Use when one object only has to be moved to a receptacle.",
            "Find the object, take it, go to the target and put it there. No appliance is needed.",
        ),
        Skill(
            "Search likely surfaces first",
            "When asked to put some item somewhere and its location is unknown.",
            "Visit the surfaces where such an item usually lies before opening drawers.",
        ),
        Skill(
            "Open the destination",
            "When placing an object in a closed container.",
            "Go to the container and open it before putting the object in.",
        ),
    ],
    "pick_clean_then_place_in_recep": [
        Skill(
            "Clean at the sinkbasin",
            "Use when the goal asks for a clean object.",
            "Take the object, go to the sinkbasin and clean it with the sinkbasin before placing it.",
        ),
        Skill(
            "Keep hold while washing",
            "When an item must be washed or rinsed.",
            "Do not put the item in the sink. Clean it while holding it.",
        ),
        Skill(
            "Treat before delivery",
            "When a dirty item has to end up in a receptacle.",
            "Cleaning comes before placing; an item that is placed dirty does not count.",
        ),
    ],
    "pick_heat_then_place_in_recep": [
        Skill(
            "Heat at the microwave",
            "Use when the goal asks for a hot object.",
            "Take the object, go to the microwave and heat it with the microwave before placing it.",
        ),
        Skill(
            "Skip the stove",
            "When food must be warmed or cooked.",
            "The stoveburner and the toaster do nothing. Only the microwave heats.",
        ),
        Skill(
            "Keep hold while heating",
            "When an item must be heated.",
            "Do not put the item in the microwave. Heat it while holding it.",
        ),
    ],
    "pick_cool_then_place_in_recep": [
        Skill(
            "Cool at the fridge",
            "Use when the goal asks for a cool object.",
            "Take the object, go to the fridge and cool it with the fridge before placing it.",
        ),
        Skill(
            "Keep hold while chilling",
            "When an item must be chilled or cold.",
            "Do not put the item in the fridge. Cool it while holding it.",
        ),
        Skill(
            "Stored is not cooled",
            "When the item to cool was found inside the fridge.",
            "Issue the cool command all the same, since lying there does not count.",
        ),
    ],
    "look_at_obj_in_light": [
        Skill(
            "Hold it, then use the lamp",
            "Use when an object must be examined with a desklamp.",
            "Take the object first, then go to the lamp and use it.",
        ),
        Skill(
            "Leave the lamp where it is",
            "When looking at something under a light.",
            "The lamp cannot be taken. Go to where it stands and switch it on.",
        ),
        Skill(
            "Remember the lamp",
            "When a task involves inspecting an item by lamplight.",
            "Note where the lamp is while searching, and return there with the item.",
        ),
    ],
    "pick_two_obj_and_place": [
        Skill(
            "One at a time",
            "Use when two objects of a kind must be placed.",
            "Only one thing can be held, so deliver the first before fetching the second.",
        ),
        Skill(
            "Remember the second",
            "When the goal needs a pair of the same item.",
            "Note where other instances lie while taking the first, and go straight back there.",
        ),
        Skill(
            "Same receptacle for both",
            "When finding two items and putting them away.",
            "Put both in the very same receptacle, and do not take the first one back.",
        ),
    ],
}
