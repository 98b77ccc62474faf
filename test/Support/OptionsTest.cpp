// An option's declared type, and what follows from it.

#include "tenon/Support/Flags.h"

#include <gtest/gtest.h>

using namespace tenon;
using namespace tenon::cli;

namespace {

using Words = std::vector<std::string>;

TEST(Options, TheTypeAndNotTheHelpTextSaysWhetherAFlagTakesAValue) {
  bool isOn = false;
  std::string text;
  Command command{.flags = {{"--on", "FILE", "", setTrue(isOn)},
                            {"--text", "", "", setString(text)}}};
  EXPECT_EQ(parseArguments(command, Words{"--on", "--text", "a"}).exitStatus,
            std::nullopt);
  EXPECT_TRUE(isOn);
  EXPECT_EQ(text, "a");
}

TEST(Options, AChoiceListsItsWords) {
  int side = 0;
  FlagAction action = setChoice(side, {{"left", -1}, {"up", 2}, {"right", 1}});
  EXPECT_EQ(action.getType().choices, (Words{"left", "up", "right"}));
  EXPECT_TRUE(action("right"));
  EXPECT_EQ(side, 1);
  Result<> refused = action("Left");
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.message(), "expected left, up or right, but got 'Left'");
  EXPECT_EQ(side, 1);
}

TEST(Options, ThenKeepsTheTypeAndFollowsOnlyAGoodValue) {
  int64_t number = 0, calls = 0;
  FlagAction action = setInteger(number, 2, 5).then([&] { ++calls; });
  EXPECT_EQ(action.getType().kind, Kind::Integer);
  EXPECT_EQ(action.getType().least, 2);
  EXPECT_EQ(action.getType().most, 5);
  for (const char *wrong : {"1", "6", "3x", ""})
    EXPECT_FALSE(action(wrong)) << wrong;
  EXPECT_EQ(calls, 0);
  EXPECT_TRUE(action("5"));
  EXPECT_EQ(number, 5);
  EXPECT_EQ(calls, 1);
}

TEST(Options, AListGivesBackEscapedNames) {
  Words names{"first"};
  EXPECT_TRUE(appendList(names)(escapeName("a,b") + "," + escapeName("c=d")));
  EXPECT_EQ(names, (Words{"first", "a,b", "c=d"}));
  EXPECT_TRUE(setList(names)("x,y"));
  EXPECT_EQ(names, (Words{"x", "y"}));
}

} // namespace
